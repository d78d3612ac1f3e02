add_executable(mutex-handover mutex_handover.c)
target_link_libraries(mutex-handover PRIVATE paddock::paddock)
