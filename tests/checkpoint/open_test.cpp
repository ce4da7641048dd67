#include <sys/stat.h>

#include "support/checkpoint_files.hpp"

namespace ferry::testing {
namespace {

namespace fs = std::filesystem;
using enum ErrorCode;

class Paths : public ::testing::Test {
 protected:
  void add(const fs::path& name) const {
    folder.write(name, safetensors_file(numbered_tensors(1, 4)));
  }

  [[nodiscard]] fs::path chosen() const {
    return Checkpoint::open(folder.path()).files()[0].filename();
  }

  [[nodiscard]] auto opening(const fs::path& name = "") const {
    return [path = folder.path() / name] { static_cast<void>(Checkpoint::open(path)); };
  }

  const TempFolder folder;
};

TEST_F(Paths, AFolderGivesItsCheckpointIfTheChoiceIsPlain) {
  folder.write("config.json", "{}");
  folder.write("._weights.safetensors", "junk");
  EXPECT_TRUE(throws(BadFormat, opening(), {"no .safetensors file"}));
  add("weights.safetensors");
  EXPECT_EQ(chosen(), "weights.safetensors");
  add("adapter.safetensors");
  EXPECT_TRUE(throws(BadFormat, opening(), {"adapter.safetensors", "weights.safetensors"}));
  add("model.safetensors");
  EXPECT_EQ(chosen(), "model.safetensors");
}

TEST_F(Paths, TheUsualNamesComeBeforeTheirVariants) {
  for (const std::string stem : {"unet", "adapter_model", "diffusion_pytorch_model", "model"}) {
    add(stem + ".fp16.safetensors");
    add(stem + ".safetensors");
    EXPECT_EQ(chosen(), stem + ".safetensors");
    EXPECT_EQ(Checkpoint::open(folder.path(), {.variant = "fp16"}).files()[0].filename(),
              stem + ".fp16.safetensors");
  }
}

TEST_F(Paths, AGgufModelComesBeforeItsProjector) {
  add("mmproj-model-f16.gguf");
  EXPECT_EQ(chosen(), "mmproj-model-f16.gguf");
  add("model-Q4_K_M.gguf");
  EXPECT_EQ(chosen(), "model-Q4_K_M.gguf");
}

TEST_F(Paths, APipelineIsToldItsParts) {
  folder.write("model_index.json", "{}");
  folder.write("scheduler/scheduler_config.json", "{}");
  add("unet/diffusion_pytorch_model.safetensors");
  add("vae/diffusion_pytorch_model.safetensors");
  EXPECT_TRUE(throws(BadFormat, opening(), {"pipeline", R"(subfolders "unet", "vae";)"}));
  EXPECT_TRUE(throws(BadFormat, opening("scheduler/scheduler_config.json"), {"model's folder"}));
}

TEST_F(Paths, OneShardIsNeverTakenForTheWholeModel) {
  add("model-00001-of-00002.safetensors");
  EXPECT_TRUE(throws(BadFormat, opening(), {"no index", "model-00001-of-00002.safetensors"}));
  add("mod.safetensors");
  EXPECT_TRUE(throws(BadFormat, opening(), {"no index", "mod.safetensors"}));
}

TEST_F(Paths, AFolderOfAnotherFormatIsToldHowToConvert) {
  folder.write("tf_model.h5", "\x89HDF\r\n\x1a\n and so on");
  EXPECT_TRUE(throws(BadFormat, opening(), {"tf_model.h5", "save_file"}));
}

TEST_F(Paths, TheFormatIsToldByContentThroughLinks) {
  add("blobs/3f9a");
  EXPECT_EQ(Checkpoint::open(folder.path() / "blobs/3f9a").tensors().size(), 1);
  fs::create_symlink("blobs/3f9a", folder.path() / "model.safetensors");
  EXPECT_EQ(chosen(), "model.safetensors");
  fs::remove(folder.path() / "blobs/3f9a");
  EXPECT_TRUE(throws(Io, opening(), {"model.safetensors", "dangling link"}));
}

TEST_F(Paths, WhatIsNotAFileIsRefusedWithoutBlocking) {
  EXPECT_TRUE(throws(Io, opening("absent\n"), {"absent\\x0a", "No such file"}));
  ASSERT_EQ(mkfifo((folder.path() / "pipe").c_str(), 0600), 0);
  EXPECT_TRUE(throws(Io, opening("pipe"), {"not a regular file"}));
}

}  // namespace
}  // namespace ferry::testing
