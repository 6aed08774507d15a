#include <optional>
#include <unordered_map>
#include <utility>

#include "ops/common/key_index.hpp"
#include "ops/common/operator.hpp"
#include "ops/families/families.hpp"
#include "runtime/values/element_count.hpp"

namespace onnxrun {
namespace {

enum class Mode : uint8_t { tf, idf, tfidf };

const Tensor& pool_of(const Attributes& attributes) {
  const bool strings = !attributes.texts("pool_strings").empty();
  require(strings == attributes.integers("pool_int64s").empty(),
          "exactly one of pool_strings and pool_int64s must be given");
  return attributes.find(strings ? "pool_strings" : "pool_int64s")->value;
}

int64_t count_columns(const Attributes& attributes) {
  int64_t count = 0;
  for (const int64_t column : attributes.integers("ngram_indexes")) {
    require(column >= 0 && column < INT32_MAX, "ngram_indexes holds {}", column);
    count = std::max(count, column + 1);
  }
  return count;
}

/// The n-grams as a trie over tokens, where a token is a word's position in the pool. The first
/// nodes are the tokens themselves.
class Grams {
 public:
  explicit Grams(const Attributes& attributes)
      : words(pool_of(attributes)),
        shortest_(attributes.integer("min_gram_length")),
        longest_(attributes.integer("max_gram_length")),
        skips_(attributes.integer("max_skip_count")),
        mode_(static_cast<Mode>(attributes.choice("mode", {"TF", "IDF", "TFIDF"}))),
        nodes_(words.size()) {
    require(shortest_ > 0 && longest_ >= shortest_ && skips_ >= 0,
            "cannot count n-grams of {} to {} words with {} skips", shortest_, longest_, skips_);
    const Tensor& pool = pool_of(attributes);
    std::vector<int32_t> tokens(pool.size());
    words.find(pool.dtype(), pool.bytes(), pool.size(), tokens.data());

    const auto starts = attributes.integers("ngram_counts");
    const auto columns = attributes.integers("ngram_indexes");
    const auto weights = attributes.reals("weights");
    require(weights.empty() || weights.size() == columns.size(),
            "there are {} weights for {} n-grams", weights.size(), columns.size());
    width = count_columns(attributes);
    std::unordered_map<int64_t, int32_t> edges;
    size_t gram = 0;
    for (size_t length = 1; length <= starts.size(); ++length) {
      const int64_t first = starts[length - 1];
      const int64_t last = length < starts.size() ? starts[length] : std::ssize(tokens);
      require(first >= 0 && first <= last && last <= tokens.size() && (last - first) % length == 0,
              "ngram_counts {} does not fit a pool of {}", starts, tokens.size());
      for (int64_t at = first; at < last; at += length, ++gram) {
        require(gram < columns.size(), "ngram_indexes has fewer values than the pool has n-grams");
        Node& node = nodes_[insert({&tokens[at], length}, edges)];
        node.column = columns[gram];
        node.weight = weights.empty() || mode_ == Mode::tf ? 1 : weights[gram];
      }
    }
    Tensor keys(DType::int64, {std::ssize(edges)});
    for (const auto& [key, node] : edges) keys.data<int64_t>()[node - words.size()] = key;
    edges_.emplace(keys);
  }

  /// Writes one row of the result. `hits` is all zeros, before and after, with a place for each of
  /// nodes(), and `found` has room for one more.
  void count(std::span<const int32_t> tokens, int32_t* hits, int32_t* found, float* y) const {
    int32_t* end = found;
    // Which words are known cannot be predicted, so single words are counted without a branch.
    const auto hit = [&](int32_t node, bool counts) {
      *end = node;
      end += counts & (hits[node] == 0);
      hits[node] += counts;
    };
    const int64_t size = std::ssize(tokens);
    for (int64_t first = 0; first < size; ++first) {
      const bool known = tokens[first] != KeyIndex::kAbsent;
      const int32_t word = std::max(tokens[first], 0);
      hit(word, known & (shortest_ == 1) & (nodes_[word].column >= 0));
      if (!(known & nodes_[word].continues)) continue;
      for (int64_t skip = 0; skip <= skips_ && first + skip + 1 < size; ++skip) {
        int32_t node = word;
        for (int64_t length = 2, at = first + skip + 1; length <= longest_ && at < size;
             ++length, at += skip + 1) {
          const int32_t edge = edges_->find(edge_key(node, tokens[at]));
          if (edge == KeyIndex::kAbsent) break;
          node = words.size() + edge;
          hit(node, length >= shortest_ && nodes_[node].column >= 0);
          if (!nodes_[node].continues) break;
        }
      }
    }
    std::fill_n(y, width, 0.0F);
    for (const int32_t node : std::span(found, end)) {
      const int32_t times = std::exchange(hits[node], 0);
      float& sum = y[nodes_[node].column];
      sum = mode_ == Mode::idf ? nodes_[node].weight : sum + times * nodes_[node].weight;
    }
  }

  size_t nodes() const { return nodes_.size(); }

  KeyIndex words;
  int64_t width = 0;

 private:
  struct Node {
    /// Negative for a mere prefix.
    int32_t column = -1;
    float weight = 1;
    bool continues = false;
  };

  static int64_t edge_key(uint32_t node, uint32_t token) { return int64_t{node} << 32 | token; }

  int32_t insert(std::span<const int32_t> gram, std::unordered_map<int64_t, int32_t>& edges) {
    int32_t node = gram[0];
    for (const int32_t token : gram.subspan(1)) {
      nodes_[node].continues = true;
      const auto [edge, is_new] = edges.try_emplace(edge_key(node, token), nodes_.size());
      if (is_new) nodes_.emplace_back();
      node = edge->second;
    }
    return node;
  }

  int64_t shortest_;
  int64_t longest_;
  int64_t skips_;
  Mode mode_;
  std::vector<Node> nodes_;
  /// Edge i leads to the i-th node after the tokens.
  std::optional<KeyIndex> edges_;
};

Shape counted_shape(const Infer& op, int64_t width) {
  Shape shape = op.rank(0) == 0 ? Shape{1} : op.shape(0);
  require(shape.size() <= 2, "the input must have shape [C] or [N,C], not {}", shape);
  shape.back() = width;
  return shape;
}

void infer_tfidf(const Infer& op) {
  op.output(0, counted_shape(op, count_columns(op.attributes())));
}

Kernel tfidf_vectorizer(Prepare& op) {
  const Grams* grams = op.shared(0, [&] { return Grams(op.attributes()); });
  grams->words.check_type(op.dtype(0));
  op.output(0, DType::float32, counted_shape(op, grams->width));
  const size_t rows = op.rank(0) == 2 ? op.shape(0)[0] : 1;
  const size_t length = op.rank(0) == 0 ? 1 : op.shape(0).back();
  auto* hits = op.state([&] { return std::vector<int32_t>(grams->nodes() * op.threads()); });

  return [=](Run& run) {
    const size_t each = length + grams->nodes() + 1;
    auto* scratch = run.scratch<int32_t>(checked_product(each, run.pool().threads()));
    const size_t row_bytes = length * size_of(run.dtype(0));
    const double cost = 20.0 * length + grams->width / 8.0;
    run.pool().for_ranges(rows, cost, [&](size_t first, size_t last, size_t thread) {
      int32_t* tokens = scratch + thread * each;
      for (size_t row = first; row < last; ++row) {
        grams->words.find(run.dtype(0), run.in(0) + row * row_bytes, length, tokens);
        grams->count({tokens, length}, hits->data() + thread * grams->nodes(), tokens + length,
                     run.out<float>(0) + row * grams->width);
      }
    });
  };
}

constexpr OpRow kRows[] = {
    {"TfIdfVectorizer", {9}, tfidf_vectorizer, {infer_tfidf}},
};

}  // namespace

std::span<const OpRow> tfidf_ops() { return selected<kRows>(); }

}  // namespace onnxrun
