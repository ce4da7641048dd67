#pragma once

/// What the public handles point to. None of it is part of the interface.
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

/// The library's own way into the public handles.
struct Internal;

}  // namespace ferry::detail
