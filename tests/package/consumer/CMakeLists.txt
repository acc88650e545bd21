# A project of a user's, built against the installed package.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES C CXX)

find_package(eaves 0.1 REQUIRED)

add_executable(in_cpp main.cpp)
target_link_libraries(in_cpp PRIVATE eaves::eaves)

add_executable(in_c main.c)
target_link_libraries(in_c PRIVATE eaves::c)
