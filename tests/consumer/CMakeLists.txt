# A user's project, which scripts/test-install builds against the installed package and through FetchContent.
cmake_minimum_required(VERSION 3.24)
project(consumer LANGUAGES CXX)

if(EPOCHCAST_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(epochcast GIT_REPOSITORY ${EPOCHCAST_GIT_URL} GIT_TAG ${EPOCHCAST_GIT_TAG})
  FetchContent_MakeAvailable(epochcast)
else()
  find_package(epochcast 0.2 REQUIRED)
endif()

add_executable(echo echo.cc)
target_link_libraries(echo PRIVATE epochcast::client)
