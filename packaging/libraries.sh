# shellcheck shell=bash
# What the archive and the image take from this machine.

# The path of each library that these files need, the loader included.
libraries_of() {
    local file listing
    for file; do
        listing=$(ldd "$file" 2>/dev/null) || continue # A static program needs none.
        if grep 'not found' <<<"$listing" >&2; then
            return 1
        fi
        grep -o '/.* (0x' <<<"$listing" | sed 's/ (0x$//'
    done | sort -u
}

# usage: copy_licences FOLDER FILE...
# Copies the licence of each file's package, and lists the packages' sources in SOURCES.
copy_licences() {
    local folder=$1 packages package
    shift
    # dpkg knows a file under /lib or under /usr/lib, whichever its package says, and complains of the other.
    packages=$(realpath "$@" | sed 'p; s|^/usr||' | { xargs -d '\n' dpkg-query --search 2>/dev/null || true; } |
        sed -n '/^diversion /!s/: .*//p' | tr -s ', ' '\n' | sort -u)
    mkdir -p "$folder"
    cp -rLT /usr/share/common-licenses "$folder/common-licenses"
    for package in $packages; do
        cp "/usr/share/doc/${package%:*}/copyright" "$folder/${package%:*}"
    done
    # shellcheck disable=SC2016 # dpkg expands these
    xargs dpkg-query -W -f '${Package}: unchanged from the source package ${source:Package} ${source:Version}\n' \
        <<<"$packages" | sed "s|\$| of $(sed -n 's/^PRETTY_NAME="\(.*\)"/\1/p' /etc/os-release)|" >"$folder/SOURCES"
}
