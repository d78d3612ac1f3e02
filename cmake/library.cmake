# The layering of src/. A folder can include and call only the folders that it links, directly or through them.

# Lets `target`, and whatever links it, include "<name>/file.h" from the calling folder. src/ itself is on no
# include path: each folder is reached through a directory that holds a link to that folder alone.
function(paddock_expose_headers target name)
    file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/headers)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR}/headers/${name} SYMBOLIC)
    target_include_directories(${target} PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/headers)
endfunction()

file(CONFIGURE OUTPUT empty_main.c CONTENT "int main(void) { return 0; }\n")

# Makes the static library paddock_<name> from every C file in the calling folder. The other arguments are all that
# it may use. The headers of those after PRIVATE are hidden from the folders that link this one.
function(paddock_library name)
    file(GLOB sources CONFIGURE_DEPENDS *.c)
    add_library(paddock_${name} STATIC ${sources})
    paddock_expose_headers(paddock_${name} ${name})
    target_compile_options(paddock_${name} PRIVATE ${PADDOCK_LTO_FLAGS})
    target_link_libraries(paddock_${name} PUBLIC ${ARGN})

    # An archive may hold calls that nothing resolves, so link all of this one against its arguments alone.
    if(NOT PADDOCK_SANITIZE)
        add_executable(link-check-${name} ${PROJECT_BINARY_DIR}/empty_main.c $<TARGET_OBJECTS:paddock_${name}>)
        target_link_libraries(link-check-${name} PRIVATE paddock_${name})
        set_target_properties(link-check-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
    endif()
endfunction()

# Links a test's target with the folders of src/ and the files of tests/unit/support/ that the given files include.
function(paddock_link_included target)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
    foreach(file ${ARGN})
        file(STRINGS ${file} includes REGEX "^#include \"")
        list(TRANSFORM includes REPLACE "^#include \"(support/)?([a-z0-9_]+)\\.h\".*" "support_\\2")
        list(TRANSFORM includes REPLACE "^#include \"([a-z]+)/.*" "paddock_\\1")
        list(REMOVE_ITEM includes ${target})
        target_link_libraries(${target} PUBLIC ${includes})
    endforeach()
endfunction()
