# The program that test_recipe_*.py drive.
add_executable(recipes-actor recipes/commands.c recipes/main.c recipes/starve.c)
target_link_libraries(recipes-actor PRIVATE paddock::paddock)
foreach(function malloc calloc reallocarray strdup)
    target_link_options(recipes-actor PRIVATE LINKER:--wrap=${function})
endforeach()

# Surroundings that tests stage through LD_PRELOAD. Programs without a sanitizer load them too.
foreach(name plain_fs slow_dns slow_replay)
    add_library(${name} MODULE preload/${name}.c)
    set_target_properties(${name} PROPERTIES PREFIX "" C_VISIBILITY_PRESET default
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/preload)
    target_compile_options(${name} PRIVATE -fno-sanitize=all)
    target_link_options(${name} PRIVATE -fno-sanitize=all)
    target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS})
    add_dependencies(end-to-end ${name})
endforeach()
