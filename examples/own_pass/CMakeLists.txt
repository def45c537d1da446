cmake_minimum_required(VERSION 3.20)
project(own_pass LANGUAGES CXX)

if(NOT TARGET circleopt::core)
  add_subdirectory(../.. circleopt)
endif()
add_executable(own_pass own_pass.cpp)
target_link_libraries(own_pass PRIVATE circleopt::core)
