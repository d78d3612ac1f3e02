# Each C file is one program, example-NAME, which sees only the public headers.
file(GLOB examples CONFIGURE_DEPENDS *.c)
foreach(source ${examples})
    get_filename_component(name ${source} NAME_WE)
    add_executable(example-${name} ${source})
    target_link_libraries(example-${name} PRIVATE paddock::paddock)
    add_dependencies(end-to-end example-${name})
endforeach()
