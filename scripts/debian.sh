# shellcheck shell=bash
# Takes packages from Debian without installing them, and without a change to the system's sources.

DEBIAN_KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg

# The mirror that apt uses. Ubuntu's apt knows none, so there it is the one that debootstrap would use.
debian_mirror() {
    local mirror=${DEBIAN_MIRROR:-}
    # shellcheck disable=SC2016 # apt expands this
    mirror=${mirror:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)}
    if [ -z "$mirror" ] && [ -e /usr/sbin/debootstrap ]; then
        mirror=$(sed -n 's/^DEF_MIRROR="\(.*\)"$/\1/p' /usr/sbin/debootstrap)
    fi
    echo "$mirror"
}

# usage: debian_unpack SUITE ARCHITECTURE alone|with-dependencies FOLDER PACKAGE...
# apt verifies them against DEBIAN_KEYRING, unless that is empty. FOLDER appears whole or not at all.
debian_unpack() (
    local suite=$1 architecture=$2 extent=$3 folder=$4 mirror trust work options deb
    shift 4
    mirror=$(debian_mirror)
    if [ -z "$mirror" ]; then
        echo "apt knows no mirror of Debian to fetch $* from; name one in DEBIAN_MIRROR" >&2
        exit 1
    fi
    mkdir -p "$(dirname "$folder")"
    work=$(realpath "$(mktemp -d "$folder.XXXXXX")")
    trap 'rm -rf "$work"' EXIT
    mkdir -p "$work"/{lists/partial,archives/partial,none,root}
    trust=${DEBIAN_KEYRING:+signed-by=$DEBIAN_KEYRING}
    echo "deb [${trust:-trusted=yes}] $mirror $suite main" >"$work/sources.list"
    options=(-qq -o "Dir::Etc::sourcelist=$work/sources.list" -o "Dir::Etc::sourceparts=$work/none"
        -o "Dir::Etc::preferencesparts=$work/none" -o "Dir::State=$work" -o Dir::State::status=/dev/null
        -o "Dir::Cache=$work" -o Acquire::Languages=none -o "APT::Sandbox::User=$(id -un)" -o APT::Default-Release=
        -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture" -o Debug::NoLocking=true)
    apt-get "${options[@]}" --error-on=any update
    if [ "$extent" = alone ]; then
        (cd "$work/archives" && apt-get "${options[@]}" download "$@")
    else
        apt-get "${options[@]}" install --download-only --no-install-recommends "$@"
    fi
    for deb in "$work"/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C "$work/root"
    done
    mv -T "$work/root" "$folder"
)
