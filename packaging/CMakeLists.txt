# What `make install` puts in place, beside the library, whose rules are in src/client.
install(TARGETS paddock)
if(TARGET paddock-sale)
    install(TARGETS paddock-sale)
endif()

# The wrappers keep out of bin, where they could shadow Apache ZooKeeper's own.
set(home ${CMAKE_INSTALL_DATADIR}/paddock)
install(PROGRAMS ../scripts/zkServer.sh ../scripts/zkCli.sh DESTINATION ${home}/bin)
install(FILES ../scripts/find-paddock.sh DESTINATION ${home}/bin)
install(FILES ../conf/zoo_sample.cfg DESTINATION ${home}/conf)
install(DIRECTORY ../docs/ TYPE DOC)
install(FILES paddock.sysusers DESTINATION lib/sysusers.d RENAME paddock.conf)
foreach(program paddock paddock-sale)
    install(FILES completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME ${program})
endforeach()

# These are made while installing: the unit names the prefix, which is known only then, and so a mere build
# needs no tools for man pages.
set(made ${CMAKE_CURRENT_BINARY_DIR}/made)
install(CODE "
    file(REMOVE_RECURSE \"${made}\")
    set(bindir \"${CMAKE_INSTALL_BINDIR}\")
    cmake_path(ABSOLUTE_PATH bindir BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}\")
    configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/paddock.service.in\" \"${made}/paddock.service\" @ONLY)
    execute_process(COMMAND \"${CMAKE_CURRENT_SOURCE_DIR}/make-manuals\" \"${PROJECT_BINARY_DIR}\" \"${made}/man\"
                    COMMAND_ERROR_IS_FATAL ANY)")
install(FILES ${made}/paddock.service DESTINATION lib/systemd/system)
install(DIRECTORY ${made}/man/ TYPE MAN)

# The licences of what is built into `paddock`, where their Debian packages supply them.
install(FILES ${raft_include}/../share/doc/libraft-dev/copyright TYPE DOC RENAME copyright.libraft OPTIONAL)
cmake_path(GET CHART_JS PARENT_PATH chart_folder)
install(FILES ${chart_folder}/../../doc/libjs-chart.js/copyright TYPE DOC RENAME copyright.chart.js OPTIONAL)
