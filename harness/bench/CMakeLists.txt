target_sources(opcert_harness PRIVATE sampler.cpp stopwatch.cpp)
