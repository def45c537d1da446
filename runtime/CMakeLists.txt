# The kernels. They include nothing of cpp/, so this folder also builds alone.
file(GLOB_RECURSE tuned_sources CONFIGURE_DEPENDS simd/*.cpp host/*.cpp)
add_library(circleopt_runtime STATIC ${tuned_sources})
add_library(circleopt::runtime ALIAS circleopt_runtime)
target_compile_features(circleopt_runtime PUBLIC cxx_std_20)
set(CIRCLEOPT_KERNEL_OPTIONS -O3 CACHE STRING "How the tuned kernels are optimized")
target_compile_options(circleopt_runtime PRIVATE ${CIRCLEOPT_KERNEL_OPTIONS})
target_include_directories(circleopt_runtime PUBLIC .)
target_link_libraries(circleopt_runtime PUBLIC Threads::Threads)
