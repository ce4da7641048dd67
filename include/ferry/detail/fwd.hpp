#pragma once

/// The private classes that the public handles point to. They are not part of the interface.
namespace ferry::detail {

class ArrayNode;
class BlockStore;
class DriverEntry;
class Interval;
class Operation;
class Pin;
class Residency;
class Storage;
class Timeline;
struct Catalog;
class FileMapping;
struct LeaseState;

/// A friend of the public classes, through which the library reaches their private members.
struct Internal;

}  // namespace ferry::detail
