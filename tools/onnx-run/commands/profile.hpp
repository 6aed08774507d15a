#pragma once

#include <string>
#include <vector>

#include "onnxrun/session.hpp"

namespace onnxrun::cli {

/// Where the time of one run goes, by operator and by node.
class Profile {
 public:
  /// `nodes` holds the totals of so many runs.
  Profile(std::vector<NodeProfile> nodes, size_t runs);

  /// Lists only the slowest nodes, unless `all_nodes` is set.
  void print(bool all_nodes) const;
  /// The members "operators" and "nodes" of a JSON object.
  std::string json_members() const;

 private:
  std::vector<std::string> figures(const NodeProfile& entry) const;
  std::string json_figures(const NodeProfile& entry) const;

  std::vector<NodeProfile> nodes_;
  std::vector<NodeProfile> operators_;
  double runs_;
  double seconds_ = 0;
};

}  // namespace onnxrun::cli
