# What the presets switch.
set(PADDOCK_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")
option(PADDOCK_LTO "Optimise the paddock program across files (GCC only)" OFF)

if(PADDOCK_SANITIZE)
    add_compile_options(-fsanitize=${PADDOCK_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${PADDOCK_SANITIZE})
endif()

# Objects hold machine code too, so that the many test programs link without optimising it all again.
if(PADDOCK_LTO AND CMAKE_C_COMPILER_ID STREQUAL GNU)
    set(PADDOCK_LTO_FLAGS -flto=auto -ffat-lto-objects)
    add_link_options($<IF:$<STREQUAL:$<TARGET_PROPERTY:NAME>,paddock>,-flto=auto,-fno-lto>)
endif()
