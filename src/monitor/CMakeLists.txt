paddock_library(monitor paddock_follow paddock_service paddock_net paddock_config PkgConfig::libuv PkgConfig::libmicrohttpd PkgConfig::jansson)

# Monitoring tools expect a date in the version. It is the build folder's, so that configuring again rebuilds
# nothing, and it follows SOURCE_DATE_EPOCH.
if(NOT PADDOCK_BUILT_ON)
    string(TIMESTAMP now "%Y-%m-%d %H:%M UTC" UTC)
    set(PADDOCK_BUILT_ON ${now} CACHE INTERNAL "")
endif()
target_compile_definitions(paddock_monitor PRIVATE PADDOCK_BUILT_ON="${PADDOCK_BUILT_ON}")
