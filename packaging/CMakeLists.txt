# What `make install` puts in place, beside the library, whose rules are in src/client.
# Each component is one Debian package: server, library, development and sale.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME server)
install(TARGETS paddock)

# The wrappers keep out of bin, where they could shadow Apache ZooKeeper's own.
set(home ${CMAKE_INSTALL_DATADIR}/paddock)
install(PROGRAMS ../scripts/zkServer.sh ../scripts/zkCli.sh DESTINATION ${home}/bin)
install(FILES ../scripts/find-paddock.sh DESTINATION ${home}/bin)
install(FILES ../conf/zoo_sample.cfg DESTINATION ${home}/conf)
install(DIRECTORY monitoring DESTINATION ${home})
install(DIRECTORY ../docs/ TYPE DOC)
install(FILES paddock.sysusers DESTINATION lib/sysusers.d RENAME paddock.conf)
set(completions ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES completion.bash DESTINATION ${completions} RENAME paddock)
install(DIRECTORY ../examples/ DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples COMPONENT development
        FILES_MATCHING PATTERN *.[ch] PATTERN *.java PATTERN *.py PATTERN *.go PATTERN __pycache__ EXCLUDE)

# Units and man pages are made while installing: a unit names the prefix, which is known only then, and so a mere
# build needs no tools for man pages.
function(install_made component destination command)
    install(CODE "
        string(RANDOM made)
        set(made \"${CMAKE_CURRENT_BINARY_DIR}/made-\${made}\")
        set(bindir \"${CMAKE_INSTALL_BINDIR}\")
        set(destination \"${destination}\")
        cmake_path(ABSOLUTE_PATH bindir BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}\")
        cmake_path(ABSOLUTE_PATH destination BASE_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}\")
        ${command}
        file(INSTALL \"\${made}/\" DESTINATION \"\${destination}\")
        file(REMOVE_RECURSE \"\${made}\")" COMPONENT ${component})
endfunction()

function(install_unit name)
    install_made(server lib/systemd/system
                 "configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/${name}.in\" \"\${made}/${name}\" @ONLY)")
endfunction()

function(install_manuals component)
    install_made(${component} ${CMAKE_INSTALL_MANDIR}
                 "execute_process(COMMAND \"${CMAKE_CURRENT_SOURCE_DIR}/make-manuals\" ${component}
                                  \"${PROJECT_BINARY_DIR}\" \"\${made}\" COMMAND_ERROR_IS_FATAL ANY)")
endfunction()

install_unit(paddock.service)
install_unit(paddock-backup.service)
install(FILES paddock-backup.timer DESTINATION lib/systemd/system)
install_manuals(server)
install_manuals(development)

if(TARGET paddock-sale)
    install(TARGETS paddock-sale COMPONENT sale)
    install(FILES completion.bash DESTINATION ${completions} RENAME paddock-sale COMPONENT sale)
    install_manuals(sale)
endif()

# The licences of what is built into `paddock`, where their Debian packages supply them.
install(FILES ${raft_include}/../share/doc/libraft-dev/copyright TYPE DOC RENAME copyright.libraft OPTIONAL)
cmake_path(GET CHART_JS PARENT_PATH chart_folder)
install(FILES ${chart_folder}/../../doc/libjs-chart.js/copyright TYPE DOC RENAME copyright.chart.js OPTIONAL)

# Only compiled here. make-archive links it, since that takes a static libc, which few systems have unasked.
add_library(launcher OBJECT archive/launcher.c)
target_link_libraries(launcher PRIVATE paddock_base)
