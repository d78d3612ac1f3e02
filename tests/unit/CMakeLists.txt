# Tests compare buffers of bytes with strings, which cmocka casts for them only up to version 1.1.5.
add_compile_options(-Wno-pointer-sign)

# Each header in support/, with the C file of its name, is a library for the tests and fuzzers that include it.
file(GLOB headers CONFIGURE_DEPENDS support/*.h)
foreach(header ${headers})
    get_filename_component(name ${header} NAME_WE)
    file(GLOB files CONFIGURE_DEPENDS support/${name}.[ch])
    add_library(support_${name} STATIC ${files})
    set_target_properties(support_${name} PROPERTIES LINKER_LANGUAGE C)
    target_include_directories(support_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
    paddock_link_included(support_${name} ${files})
endforeach()

# Each test_*.c is one cmocka program.
file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(source ${tests})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    paddock_link_included(${name} ${source})
    target_link_libraries(${name} PRIVATE PkgConfig::cmocka)
    target_compile_definitions(${name} PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    add_test(NAME ${name} COMMAND ${name})
    # These also run under ThreadSanitizer. test_net resolves names on libuv's threads.
    if(name MATCHES "thread|^test_net$")
        set_tests_properties(${name} PROPERTIES LABELS threads)
        add_dependencies(threaded-tests ${name})
    endif()
endforeach()
target_link_libraries(test_workarounds PRIVATE raft::raft)
