paddock_library(console paddock_monitor paddock_subtree)

file(GLOB assets CONFIGURE_DEPENDS web/*)
add_custom_command(OUTPUT assets.c
                   COMMAND ${CMAKE_COMMAND} "-DFILES=${assets}" -DCHART_JS=${CHART_JS} -DOUTPUT=assets.c
                           -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
                   DEPENDS embed.cmake ${assets} ${CHART_JS} VERBATIM)
target_sources(paddock_console PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/assets.c)
