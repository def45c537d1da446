// Recipes to models, and models to recipes. docs/recipes.md describes the language.
#pragma once

#include "ir/model.h"

namespace circleopt {

struct BuiltRecipe {
  std::unique_ptr<Model> model;
  std::vector<std::string> warnings;
};

// `contents` are a recipe file's. A mistake in it is an Error that starts with "file_name:line:column: ".
BuiltRecipe chef(std::string_view contents, std::string_view file_name = "<recipe>", uint64_t seed = 0);

// A recipe that builds the same model; but weights of more than `gaussian_above` elements become random.
std::string to_recipe(const Model& model, std::optional<int64_t> gaussian_above = std::nullopt);

}  // namespace circleopt
