paddock_library(admin paddock_service paddock_net paddock_config PkgConfig::libuv PkgConfig::libmicrohttpd PkgConfig::jansson)

# Monitoring tools expect a date in the version. It is the build folder's, so that configuring again rebuilds
# nothing, and it follows SOURCE_DATE_EPOCH.
if(NOT PADDOCK_BUILT_ON)
    string(TIMESTAMP now "%Y-%m-%d %H:%M UTC" UTC)
    set(PADDOCK_BUILT_ON ${now} CACHE INTERNAL "")
endif()
target_compile_definitions(paddock_admin PRIVATE PADDOCK_BUILT_ON="${PADDOCK_BUILT_ON}")

file(GLOB assets CONFIGURE_DEPENDS web/*)
add_custom_command(OUTPUT assets.c
                   COMMAND ${CMAKE_COMMAND} "-DFILES=${assets}" -DCHART_JS=${CHART_JS} -DOUTPUT=assets.c
                           -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
                   DEPENDS embed.cmake ${assets} ${CHART_JS} VERBATIM)
target_sources(paddock_admin PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/assets.c)
