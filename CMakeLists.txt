cmake_minimum_required(VERSION 3.21)
# The version stands once, in the library's header.
file(STRINGS include/paddock/version.h version REGEX "^#define PDK_VERSION_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM version REPLACE ".* " "")
list(JOIN version . version)
project(paddock VERSION ${version} LANGUAGES C)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/paddock/version.h)

set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_compile_options(-Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes)
add_compile_definitions(_GNU_SOURCE PADDOCK_VERSION="${PROJECT_VERSION}")

include(GNUInstallDirs)
include(cmake/options.cmake)
include(cmake/dependencies.cmake)
include(cmake/library.cmake)
enable_testing()

# The programs that the end-to-end tests run, and the unit tests that start threads.
add_custom_target(end-to-end)
add_custom_target(threaded-tests)

# Each folder may use only those before it.
foreach(folder
        src/base src/wire src/state src/store src/apache src/raft src/fsm src/past src/bootstrap src/cluster src/follow
        src/service src/subtree src/net src/login src/config src/datadir src/auth src/peer src/monitor src/console src/server
        src/client src/recipes src/cmdline src/shell src/bench src/cli examples
        tests/client tests/e2e tests/sim bench)
    add_subdirectory(${folder})
endforeach()

# What `make` builds: all that is installed, and no tests.
add_custom_target(products)
add_dependencies(products paddock libpaddock libpaddock_static)
add_dependencies(end-to-end products client-scenarios recipes-actor)

if(missing_for_sale)
    list(JOIN missing_for_sale ", " missing_for_sale)
    message(NOTICE "paddock-sale is left out, for lack of ${missing_for_sale}")
else()
    add_subdirectory(apps/sale)
    add_dependencies(products paddock-sale)
endif()

if(missing_for_unit_tests)
    add_test(NAME unit_tests_need_cmocka COMMAND ${CMAKE_COMMAND} -E false)
else()
    add_subdirectory(tests/unit)
    add_subdirectory(tests/fuzz)
endif()
add_subdirectory(packaging)
