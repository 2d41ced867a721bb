# `torchpairwise sdk` runs this. It sets GENERATED to the folder of the kernels and their table, and describes the
# installed PyTorch itself: for a CUDA build, find_package(Torch) would ask for a toolkit that we do not need.
cmake_minimum_required(VERSION 3.18)
project(torchpairwise VERSION ${PACKAGE_VERSION} LANGUAGES C CXX)
include(CMakePackageConfigHelpers)

# The time goes to the kernels, so more optimisation of the rest would only slow the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG")

file(GLOB kernels "${GENERATED}/*.o")
add_library(torchpairwise SHARED
  ../front/call.cpp matrices.cpp metrics.cpp operators.cpp plans.cpp recipes.cpp replay.cpp solvers.cpp
  "${GENERATED}/generated.c" ${kernels})
# As one translation unit, PyTorch's headers are read once.
set_target_properties(torchpairwise PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_features(torchpairwise PUBLIC cxx_std_20)
target_include_directories(torchpairwise PRIVATE . ../include INTERFACE $<INSTALL_INTERFACE:include>)
target_include_directories(torchpairwise SYSTEM PRIVATE "${TORCH}/include")
target_compile_definitions(torchpairwise PUBLIC _GLIBCXX_USE_CXX11_ABI=${TORCH_CXX11_ABI})
target_link_libraries(torchpairwise
  PRIVATE "${TORCH}/lib/libtorch_cpu.so" "${TORCH}/lib/libc10.so"
  INTERFACE $<INSTALL_INTERFACE:torch>)
target_link_options(torchpairwise
  PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map" "LINKER:--strip-all"
  # An application that only looks operators up names no symbol of ours, but must still load us.
  INTERFACE "LINKER:--no-as-needed")

configure_package_config_file(torchpairwiseConfig.cmake.in torchpairwiseConfig.cmake
  INSTALL_DESTINATION lib/cmake/torchpairwise)
write_basic_package_version_file(torchpairwiseConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS torchpairwise EXPORT targets LIBRARY DESTINATION lib)
install(DIRECTORY ../include/ DESTINATION include)
install(FILES ../schemas.txt DESTINATION share/torchpairwise)
install(EXPORT targets NAMESPACE torchpairwise:: FILE torchpairwiseTargets.cmake DESTINATION lib/cmake/torchpairwise)
install(FILES "${PROJECT_BINARY_DIR}/torchpairwiseConfig.cmake" "${PROJECT_BINARY_DIR}/torchpairwiseConfigVersion.cmake"
  DESTINATION lib/cmake/torchpairwise)
