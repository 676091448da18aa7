cmake_minimum_required(VERSION 3.16)
project(greet C)

set(CMAKE_WINDOWS_EXPORT_ALL_SYMBOLS ON)
if(WIN32)
  set(CMAKE_SHARED_LIBRARY_PREFIX "")  # The same names from MinGW as from MSVC.
endif()

add_library(words SHARED words.c)
add_library(greet SHARED greet.c)
target_link_libraries(greet PRIVATE words)
set_target_properties(words greet PROPERTIES SOVERSION 1)
