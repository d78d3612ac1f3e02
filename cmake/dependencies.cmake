# Finds every library, and names all the missing ones at once.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
set(missing)

# Each pkg-config module becomes the target PkgConfig::<module>.
foreach(module libuv openssl libxxhash libsasl2 libmicrohttpd jansson zlib snappy libedit
               sqlite3 libmariadb hiredis libcurl uuid cmocka)
    pkg_check_modules(${module} QUIET IMPORTED_TARGET ${module})
    if(NOT ${module}_FOUND)
        list(APPEND missing "${module} (pkg-config module)")
    endif()
endforeach()

find_file(CHART_JS NAMES chart.min.js PATHS /usr/share/javascript/chart.js /usr/share/nodejs/chart.js/dist
          DOC "Chart.js 3, which is built into the console")
if(NOT CHART_JS)
    list(APPEND missing "Chart.js 3 (or name its chart.min.js with -DCHART_JS=FILE)")
endif()

# Exactly this version: older ones are unsafe, and newer ones change who owns an entry's memory.
set(raft_wanted 0.22.1)
set(raft_roots ENV PADDOCK_DEPS ${PROJECT_SOURCE_DIR}/.deps)
find_path(raft_include raft.h HINTS ${raft_roots} PATH_SUFFIXES raft/usr/include NO_CACHE)
find_library(raft_archive libraft.a HINTS ${raft_roots}
             PATH_SUFFIXES raft/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE} raft/usr/lib NO_CACHE)
set(raft_version none)
if(raft_include AND raft_archive)
    file(STRINGS ${raft_include}/raft.h raft_version REGEX "^#define RAFT_VERSION_(MAJOR|MINOR|RELEASE) ")
    list(TRANSFORM raft_version REPLACE ".* " "")
    list(JOIN raft_version . raft_version)
endif()
if(raft_version STREQUAL raft_wanted)
    add_library(raft::raft STATIC IMPORTED)
    set_target_properties(raft::raft PROPERTIES IMPORTED_LOCATION ${raft_archive}
                                                INTERFACE_INCLUDE_DIRECTORIES ${raft_include})
else()
    list(APPEND missing "libraft ${raft_wanted} of the cowsql project, as a static library (found: ${raft_version})")
endif()

if(missing)
    list(JOIN missing "\n  " missing)
    message(FATAL_ERROR "These libraries are missing. On Debian 12, scripts/setup fetches them.\n  ${missing}")
endif()
