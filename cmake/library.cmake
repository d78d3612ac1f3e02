# Makes the static library paddock_<name> from every C file in the calling folder.
# The other arguments are all that it may link against.
function(paddock_library name)
    file(GLOB sources CONFIGURE_DEPENDS *.c)
    add_library(paddock_${name} STATIC ${sources})
    target_include_directories(paddock_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
    target_compile_options(paddock_${name} PRIVATE ${PADDOCK_LTO_FLAGS})
    target_link_libraries(paddock_${name} PUBLIC ${ARGN})
    set_property(GLOBAL APPEND PROPERTY PADDOCK_LIBRARIES paddock_${name})
endfunction()
