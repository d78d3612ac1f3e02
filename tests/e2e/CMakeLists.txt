# The program that test_recipe_*.py drive.
add_executable(recipes-actor recipes/commands.c recipes/main.c recipes/starve.c)
target_link_libraries(recipes-actor PRIVATE paddock::paddock)
foreach(function malloc calloc reallocarray strdup)
    target_link_options(recipes-actor PRIVATE LINKER:--wrap=${function})
endforeach()
