add_executable(follow_epochs follow_epochs.cc)
target_link_libraries(follow_epochs PRIVATE epochcast::client)
