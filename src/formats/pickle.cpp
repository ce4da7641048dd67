#include "formats/pickle.hpp"

#include <algorithm>
#include <utility>

#include "base/checked.hpp"

namespace ferry::detail {
namespace {

/// As Python's `pickletools` names them.
enum class Opcode : std::uint8_t {
  Mark = '(',
  EmptyTuple = ')',
  Stop = '.',
  BinBytes = 'B',
  ShortBinBytes = 'C',
  BinFloat = 'G',
  BinInt = 'J',
  BinInt1 = 'K',
  BinInt2 = 'M',
  None = 'N',
  BinPersId = 'Q',
  Reduce = 'R',
  BinString = 'T',
  ShortBinString = 'U',
  BinUnicode = 'X',
  EmptyList = ']',
  Append = 'a',
  Build = 'b',
  Global = 'c',
  Appends = 'e',
  BinGet = 'h',
  LongBinGet = 'j',
  BinPut = 'q',
  LongBinPut = 'r',
  SetItem = 's',
  Tuple = 't',
  SetItems = 'u',
  EmptyDict = '}',
  Proto = 0x80,
  Tuple1 = 0x85,
  Tuple2 = 0x86,
  Tuple3 = 0x87,
  NewTrue = 0x88,
  NewFalse = 0x89,
  Long1 = 0x8A,
  ShortBinUnicode = 0x8C,
  EmptySet = 0x8F,
  AddItems = 0x90,
  StackGlobal = 0x93,
  Memoize = 0x94,
  Frame = 0x95,
};

class PickleMachine {
 public:
  PickleMachine(HeaderReader& reader, FunctionRef<bool(std::string_view)> known,
                std::deque<Pickled>& objects) noexcept
      : reader_(reader), known_(known), objects_(objects) {}

  const Pickled* run() {
    for (std::size_t steps = 0; steps < most_steps; ++steps) {
      const auto opcode = static_cast<Opcode>(reader_.number(1));
      if (opcode == Opcode::Stop) return pop(1).front();
      if (!make_value(opcode) && !make_container(opcode)) control(opcode);
    }
    reader_.refuse("the pickle has more operations than the limit of ", most_steps);
  }

 private:
  using Kind = Pickled::Kind;
  using Items = std::vector<const Pickled*>;

  static constexpr std::size_t most_steps = 4 * most_pickled_objects;
  static constexpr std::size_t longest_name = 256;

  [[noreturn]] void refuse_damaged() const {
    reader_.refuse("the pickle is damaged before the file's byte ", reader_.position());
  }

  bool push(Pickled object) {
    if (objects_.size() == most_pickled_objects) {
      reader_.refuse("the pickle has more objects than the limit of ", most_pickled_objects);
    }
    stack_.push_back(&objects_.emplace_back(std::move(object)));
    return true;
  }

  [[nodiscard]] std::size_t above_mark() const noexcept {
    return stack_.size() - (marks_.empty() ? 0 : marks_.back());
  }

  Pickled& top() {
    if (above_mark() == 0) refuse_damaged();
    return *stack_.back();
  }

  Items pop(std::size_t count) {
    if (count > above_mark()) refuse_damaged();
    Items items(stack_.end() - as_signed(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  Items pop_to_mark() {
    if (marks_.empty()) refuse_damaged();
    Items items = pop(above_mark());
    marks_.pop_back();
    return items;
  }

  bool extend(const Items& items, Kind kind) {
    Pickled& target = top();
    const bool takes_pairs = kind == Kind::Dict;
    if (takes_pairs ? (target.kind != kind && target.kind != Kind::Call) || items.size() % 2 != 0
                    : target.kind != kind) {
      refuse_damaged();
    }
    target.items.insert(target.items.end(), items.begin(), items.end());
    return true;
  }

  std::string_view take_counted(std::size_t size_of_count) {
    return reader_.take(reader_.number(size_of_count));
  }

  bool push_signed(std::string_view bytes) {
    if (bytes.size() > sizeof(std::int64_t)) return push({Kind::Opaque});
    const std::size_t unused = bytes.empty() ? 0 : 64 - 8 * bytes.size();
    return push({Kind::Integer, as_signed(little_endian(bytes) << unused) >> unused});
  }

  std::string line() {
    std::string text;
    for (char next = 0; (next = reader_.take(1).front()) != '\n'; text += next) {
      if (text.size() == longest_name) refuse_damaged();
    }
    return text;
  }

  void push_global(const std::string& module, const std::string& name) {
    if (module.size() + name.size() > 2 * longest_name) refuse_damaged();
    std::string global = module + '.' + name;
    if (!known_(global)) {
      reader_.refuse("it holds ", quote(global), ", which is not a tensor or plain data, and ",
                     "nothing in a file is ever run; save the model's state_dict() alone");
    }
    push({Kind::Global, 0, std::move(global)});
  }

  void memo_put(std::uint64_t index) {
    if (index >= most_pickled_objects) refuse_damaged();
    memo_.resize(std::max<std::size_t>(memo_.size(), index + 1));
    memo_[index] = &top();
  }

  void memo_get(std::uint64_t index) {
    if (index >= memo_.size() || memo_[index] == nullptr) refuse_damaged();
    stack_.push_back(memo_[index]);
  }

  // `make_value` and `make_container` return whether they handled the opcode.

  bool make_value(Opcode opcode) {
    switch (opcode) {
      case Opcode::None:
        return push({Kind::None});
      case Opcode::NewTrue:
      case Opcode::NewFalse:
        return push({Kind::Bool, opcode == Opcode::NewTrue ? 1 : 0});
      case Opcode::BinInt1:
      case Opcode::BinInt2:
        return push({Kind::Integer, as_signed(reader_.number(opcode == Opcode::BinInt1 ? 1 : 2))});
      case Opcode::BinInt:
        return push_signed(reader_.take(4));
      case Opcode::Long1:
        return push_signed(take_counted(1));
      case Opcode::BinFloat:
        return push({Kind::Float, as_signed(__builtin_bswap64(reader_.number(8)))});
      case Opcode::ShortBinString:
      case Opcode::ShortBinUnicode:
        return push({Kind::Text, 0, std::string(take_counted(1))});
      case Opcode::BinString:
      case Opcode::BinUnicode:
        return push({Kind::Text, 0, std::string(take_counted(4))});
      case Opcode::ShortBinBytes:
      case Opcode::BinBytes:
        take_counted(opcode == Opcode::BinBytes ? 4 : 1);
        return push({Kind::Opaque});
      default:
        return false;
    }
  }

  bool make_container(Opcode opcode) {
    switch (opcode) {
      case Opcode::EmptyTuple:
        return push({Kind::Tuple});
      case Opcode::Tuple1:
      case Opcode::Tuple2:
      case Opcode::Tuple3:
        return push({.kind = Kind::Tuple,
                     .items = pop(1 + static_cast<std::size_t>(opcode) -
                                  static_cast<std::size_t>(Opcode::Tuple1))});
      case Opcode::Tuple:
        return push({.kind = Kind::Tuple, .items = pop_to_mark()});
      case Opcode::EmptyList:
        return push({Kind::List});
      case Opcode::Append:
        return extend(pop(1), Kind::List);
      case Opcode::Appends:
        return extend(pop_to_mark(), Kind::List);
      case Opcode::EmptyDict:
        return push({Kind::Dict});
      case Opcode::SetItem:
        return extend(pop(2), Kind::Dict);
      case Opcode::SetItems:
        return extend(pop_to_mark(), Kind::Dict);
      case Opcode::EmptySet:
        return push({Kind::Opaque});
      case Opcode::AddItems:
        return extend(pop_to_mark(), Kind::Opaque);
      case Opcode::BinPersId:
        return push({.kind = Kind::PersistentId, .items = pop(1)});
      case Opcode::Reduce: {
        Items call = pop(2);
        if (call[0]->kind != Kind::Global || call[1]->kind != Kind::Tuple) refuse_damaged();
        return push({.kind = Kind::Call, .items = std::move(call)});
      }
      default:
        return false;
    }
  }

  void control(Opcode opcode) {
    switch (opcode) {
      case Opcode::Proto:
      case Opcode::Frame:
        reader_.take(opcode == Opcode::Proto ? 1 : 8);
        return;
      case Opcode::Mark:
        return marks_.push_back(stack_.size());
      case Opcode::Build:  // An object's attributes, such as a state dict's `_metadata`.
        pop(1);
        return;
      case Opcode::Global: {
        const std::string module = line();
        return push_global(module, line());
      }
      case Opcode::StackGlobal: {
        const Items names = pop(2);
        return push_global(names[0]->text, names[1]->text);
      }
      case Opcode::BinPut:
      case Opcode::LongBinPut:
        return memo_put(reader_.number(opcode == Opcode::BinPut ? 1 : 4));
      case Opcode::Memoize:
        return memo_put(memo_.size());
      case Opcode::BinGet:
      case Opcode::LongBinGet:
        return memo_get(reader_.number(opcode == Opcode::BinGet ? 1 : 4));
      default:
        reader_.refuse("the pickle has the operation ", hex(static_cast<std::uint8_t>(opcode)),
                       ", which a state dict of protocol 2 or later has no need of");
    }
  }

  HeaderReader& reader_;
  const FunctionRef<bool(std::string_view)> known_;
  std::deque<Pickled>& objects_;
  std::vector<Pickled*> stack_;
  std::vector<std::size_t> marks_;
  std::vector<Pickled*> memo_;
};

}  // namespace

Pickle::Pickle(HeaderReader& reader, FunctionRef<bool(std::string_view global)> known)
    : root_(PickleMachine(reader, known, objects_).run()) {}

}  // namespace ferry::detail
