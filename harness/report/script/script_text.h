// Users' text and files as Python source.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace opcert::python {

// A string whose bytes reach the file system as they are.
std::string text_literal(std::string_view text);
std::string comment(std::string_view text);

// A variable's name for each of these, none twice.
std::vector<std::string> identifiers(std::vector<std::string> names);

// Statements that give `variable` the names of a file or a module; or the op of an answer.
std::string loading(const std::string& source, std::string_view variable);
std::string loading_answer(const std::string& backend, const std::vector<std::string>& problem,
                           std::string_view variable);

// From "kernel({'BLOCK': 64})": makes that kernel's autotuner take this configuration.
std::string pinning(const std::string& config, int times);

}  // namespace opcert::python
