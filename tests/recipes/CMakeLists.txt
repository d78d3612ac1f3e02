# The program that tests/e2e/test_recipe_*.py drive.
add_executable(recipes-actor commands.c main.c starve.c)
target_link_libraries(recipes-actor PRIVATE paddock::paddock)
foreach(function malloc calloc reallocarray strdup)
    target_link_options(recipes-actor PRIVATE LINKER:--wrap=${function})
endforeach()
