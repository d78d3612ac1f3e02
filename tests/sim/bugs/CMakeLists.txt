# Each patch plants one bug in a copy of one source file, which is linked ahead of the library that holds the
# original. Its test passes if the simulator then reports the promise that the patch names.
# Only `ctest -R planted` builds them, so a patch that no longer applies fails that and nothing else.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_custom_target(planted-bugs)
add_test(NAME planted_bugs_build COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target planted-bugs)
set_tests_properties(planted_bugs_build PROPERTIES FIXTURES_SETUP planted RUN_SERIAL TRUE)

file(GLOB patches CONFIGURE_DEPENDS *.patch)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${patches})
foreach(patch ${patches})
    get_filename_component(bug ${patch} NAME_WE)
    file(READ ${patch} text)
    string(REGEX MATCH "\nBreaks: ([^\n]+)\n--- ([^\n]+)\n" header "${text}")
    set(promise ${CMAKE_MATCH_1})
    set(original ${PROJECT_SOURCE_DIR}/${CMAKE_MATCH_2})
    add_custom_command(OUTPUT ${bug}.c DEPENDS ${patch} ${original}
                       COMMAND patch --silent --force --fuzz=0 --output=${bug}.c ${original} ${patch})
    add_executable(${bug} EXCLUDE_FROM_ALL ${bug}.c)
    target_compile_options(${bug} PRIVATE -w)
    target_link_libraries(${bug} PRIVATE simulator raft::raft)
    add_dependencies(planted-bugs ${bug})
    set(only "")
    if(text MATCHES "Focused runs find it")
        set(only --focused)
    endif()
    add_test(NAME planted_${bug} COMMAND ${bug} --seeds 1-20000 ${only} --until ${promise})
    set_tests_properties(planted_${bug} PROPERTIES FIXTURES_REQUIRED planted)
endforeach()
