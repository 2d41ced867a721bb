# torchpairwise sdk --prefix SDK --metrics rbf
# cmake -B build -DCMAKE_PREFIX_PATH="SDK;LIBTORCH" && cmake --build build && build/application
cmake_minimum_required(VERSION 3.18)
project(application LANGUAGES CXX)

find_package(torchpairwise CONFIG REQUIRED)

add_executable(application main.cpp)
target_link_libraries(application PRIVATE torchpairwise::torchpairwise)
