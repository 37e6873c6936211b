add_executable(bench_labels labels.c)
target_link_libraries(bench_labels PRIVATE stapes_cli)

add_executable(bench_transducer transducer.c)
target_link_libraries(bench_transducer PRIVATE stapes_passes stapes_codegen stapes_core m)

# bench/run compiles this by itself, so that it needs no build folder. The linters find it here.
add_library(bench_f32_convolution OBJECT EXCLUDE_FROM_ALL whisper_peers/f32_convolution.c)
