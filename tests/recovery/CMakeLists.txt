add_library(toy_run STATIC toy_run.c)
target_link_libraries(toy_run PUBLIC runtime_test_support)

add_unit_test(recovery_checkpoints SOURCES test_checkpoints.c LIBRARIES toy_run)
add_unit_test(recovery_crashes SOURCES test_crashes.c LIBRARIES toy_run)
foreach(call write fsync ftruncate rename unlink unlinkat seconds_now)
  target_link_options(recovery_crashes PRIVATE -Wl,--wrap=${call})
endforeach()
