# Finds every library, and names all the missing ones at once.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
set(unpacked ${PROJECT_SOURCE_DIR}/.deps)
if(DEFINED ENV{PADDOCK_DEPS})
    list(PREPEND unpacked $ENV{PADDOCK_DEPS})
endif()

# Each pkg-config module becomes the target PkgConfig::<module>. Those not found are listed in the variable.
macro(find_modules not_found)
    set(${not_found})
    foreach(module ${ARGN})
        string(REGEX REPLACE ">=.*" "" name ${module})
        pkg_check_modules(${name} QUIET IMPORTED_TARGET ${module})
        if(NOT ${name}_FOUND)
            list(APPEND ${not_found} "${module} (pkg-config module)")
        endif()
    endforeach()
endmacro()

find_modules(missing libuv openssl>=3 libxxhash libsasl2 krb5 krb5-gssapi libpcre2-8
                     libmicrohttpd jansson zlib snappy libedit)
# The server and the library build without these.
find_modules(missing_for_sale sqlite3 libmariadb hiredis libcurl uuid)
find_modules(missing_for_unit_tests cmocka)

find_file(CHART_JS NAMES chart.min.js HINTS ${unpacked} PATHS / NO_CMAKE_FIND_ROOT_PATH
          PATH_SUFFIXES chart.js/usr/share/javascript/chart.js usr/share/javascript/chart.js
                        usr/share/nodejs/chart.js/dist
          DOC "Chart.js 3, which is built into the console")
if(NOT CHART_JS)
    list(APPEND missing "Chart.js 3 (or name its chart.min.js with -DCHART_JS=FILE)")
endif()

# Exactly this version: older ones are unsafe, and newer ones change who owns an entry's memory.
set(raft_wanted 0.22.1)
set(PADDOCK_RAFT_FOLDER raft CACHE STRING "The folder of .deps that holds libraft")
find_path(raft_include raft.h HINTS ${unpacked} PATH_SUFFIXES ${PADDOCK_RAFT_FOLDER}/usr/include NO_CACHE)
find_library(raft_archive libraft.a HINTS ${unpacked} NO_CACHE
             PATH_SUFFIXES ${PADDOCK_RAFT_FOLDER}/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE} ${PADDOCK_RAFT_FOLDER}/usr/lib)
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
    message(FATAL_ERROR "These libraries are missing. On Debian and Ubuntu, scripts/setup fetches them.\n  ${missing}")
endif()
