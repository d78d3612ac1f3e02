add_executable(mutex-handover mutex_handover.c)
target_link_libraries(mutex-handover PRIVATE paddock::paddock)

add_library(slow-sync MODULE slow_sync.c)
set_target_properties(slow-sync PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_options(slow-sync PRIVATE -fno-sanitize=all)
target_link_options(slow-sync PRIVATE -fno-sanitize=all)

add_custom_target(benchmarks)
add_dependencies(benchmarks paddock mutex-handover slow-sync)
add_dependencies(end-to-end slow-sync)
