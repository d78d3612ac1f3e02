# What tests/e2e/test_library.py runs against real servers. The wrappers let it refuse the library memory.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(client-scenarios ${sources})
target_link_libraries(client-scenarios PRIVATE paddock::paddock)
target_link_options(client-scenarios PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc)
