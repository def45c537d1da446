// A model: subgraphs, signatures, and all else that its file held.
#pragma once

#include "ir/graph.h"

namespace circleopt {

struct Signature {
  struct Port {
    std::string name;
    Tensor* tensor;
  };
  std::string key;
  Graph* graph;
  std::vector<Port> inputs, outputs;
  std::string deprecated_tag = {};
};

struct Metadata {
  std::string name;
  Bytes data;
};

struct ExternalBuffer {
  uint32_t id, group;
  uint64_t offset, length;
  std::string packing;
};

// All of a model but its graphs.
struct ModelInfo {
  Dialect dialect = Dialect::kCircle;  // of the file that it came from
  uint32_t version = 0;
  std::string description;
  std::vector<Metadata> metadata;
  std::vector<Bytes> metadata_buffers;  // the nameless list of old files
  Bytes archive;                        // an appended ZIP, its offsets counted from its own start
  bool data_after_flatbuffer = false;   // forced past 2 GB
  std::vector<std::string> external_buffer_groups;
  std::vector<ExternalBuffer> external_buffers;
};

class Model : public ModelInfo {
 public:
  Model() = default;
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  std::unique_ptr<Model> clone() const;  // shares all data

  const std::vector<Graph*>& graphs() const { return graphs_; }
  Graph& main() const { return *graphs_.at(0); }
  Graph* add_graph(std::string name = "");
  // A copy of a graph of this model or another. Its operators call the same graphs as the original's.
  Graph* add_copy(const Graph& graph);
  void remove_graphs(const std::vector<Graph*>& graphs);  // they stay allocated
  std::vector<Graph*> entry_graphs() const;               // subgraph 0, and those of the signatures
  size_t index_of(const Graph& graph) const;
  size_t op_count() const;
  bool is_edited() const;

  const std::vector<Signature>& signatures() const { return signatures_; }
  void set_signatures(std::vector<Signature> signatures);

  const Bytes* find_metadata(std::string_view name) const;
  void set_metadata(std::string_view name, Bytes data);
  void erase_metadata(std::string_view name);

  int64_t new_symbol() { return kFirstSymbol + symbols_++ % kSymbolCount; }
  // `stem` and a number, which no name that this function gave before, in any run, has.
  std::string new_name(std::string_view stem);

 private:
  friend class Graph;
  std::vector<std::unique_ptr<Graph>> storage_;
  std::vector<Graph*> graphs_;
  std::vector<Signature> signatures_;
  int64_t symbols_ = 0, next_name_ = -1;
};

}  // namespace circleopt
