# What `sweep` and `bench` share. A worker's side belongs to the harness, the rest to the program.
target_sources(opcert_harness PRIVATE fixture.cpp jobs.cpp service.cpp)
target_sources(opcert PRIVATE campaign.cpp)
