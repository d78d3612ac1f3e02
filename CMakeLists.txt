cmake_minimum_required(VERSION 3.21)
project(paddock VERSION 0.1.0 LANGUAGES C)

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

# Each folder may use only those before it.
foreach(folder
        src/base src/wire src/state src/store src/cluster src/service src/apache src/net src/config
        src/datadir src/peer src/auth src/monitor src/console src/server
        src/client src/recipes src/cmdline src/shell src/bench src/cli apps/sale examples
        tests/unit tests/client tests/e2e tests/sim tests/fuzz bench packaging)
    add_subdirectory(${folder})
endforeach()

# What `make` builds: all that is installed, and no tests.
add_custom_target(products)
add_dependencies(products paddock paddock-sale libpaddock libpaddock_static)
