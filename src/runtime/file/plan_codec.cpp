#include "runtime/file/plan_codec.h"

#include "plan_generated.h"
#include "runtime/file/graph_reader.h"
#include "runtime/file/graph_writer.h"

namespace eaves::engine_file {
namespace {

class PlanWriter {
 public:
  explicit PlanWriter(ContainerWriter& container) : graphs_(flat_, container) {}

  SharedBytes finish(const MachinePlans& machine) {
    const auto entries = flat_.list(machine.entries, [&](const PlanEntry& entry) { return write(entry); });
    return flat_.finish(schema::CreateMachinePlans(flat_, graphs_.write_tables(), entries));
  }

 private:
  template <class T>
  auto write_all(const std::vector<T>& items) {
    return flat_.list(items, [this](const T& item) { return write(item); });
  }

  Offset<schema::Tensor> write(const Tensor& code) { return graphs_.write(code); }

  Offset<schema::DeviceInfo> write(const DeviceInfo& info) {
    return schema::CreateDeviceInfoDirect(flat_, info.backend.c_str(), info.architecture.c_str(), info.name.c_str());
  }

  Offset<schema::SizeSymbol> write(const SizeSymbol& symbol) {
    return schema::CreateSizeSymbol(flat_, flat_.string(symbol.name), symbol.min, symbol.opt, symbol.max);
  }

  Offset<schema::SizeCondition> write(const SizeCondition& condition) {
    const auto refusal = flat_.string(condition.refusal);
    return schema::CreateSizeCondition(flat_, graphs_.write(condition.holds), refusal);
  }

  Offset<schema::View> write(const View& view) {
    const auto dtype = flat_.string(to_string(view.dtype));
    const auto shape = graphs_.write(view.shape);
    const auto strides = graphs_.write(view.strides);
    return schema::CreateView(flat_, view.buffer, dtype, shape, strides, graphs_.write(view.offset));
  }

  Offset<schema::Port> write(const Plan::Port& port) {
    const auto name = flat_.string(port.name);
    return schema::CreatePort(flat_, name, write(port.view));
  }

  Offset<schema::Buffer> write(const Buffer& buffer) {
    return schema::CreateBuffer(flat_, static_cast<uint8_t>(buffer.kind), buffer.device, buffer.bytes, buffer.offset,
                                buffer.kind == Buffer::Kind::Constant ? graphs_.write(buffer.content) : 0);
  }

  Offset<schema::Step> write(const Step& step) {
    const auto after = flat_.CreateVector(step.after);
    const auto inputs = write_all(step.inputs);
    const auto outputs = write_all(step.outputs);
    const auto graph = step.graph ? graphs_.write(*step.graph) : 0;
    const auto parameters = graphs_.write(step.parameters);
    const auto regions = write_all(step.regions);
    const auto tactic = flat_.string(step.tactic);
    const auto candidate = flat_.string(step.candidate);
    const auto choice_key = flat_.string(step.choice_key);
    const auto kin_key = flat_.string(step.kin_key);
    const auto source_key = flat_.string(step.source_key);
    const auto source_nodes = flat_.strings(step.source_nodes);
    const auto account = graphs_.write(step.account);
    return schema::CreateStep(flat_, static_cast<uint8_t>(step.kind), step.device, after, inputs, outputs, step.code,
                              graph, parameters, regions, tactic, candidate, choice_key, kin_key, source_key,
                              source_nodes, step.flops, step.bytes, step.time_us, account);
  }

  Offset<schema::Plan> write(const Plan& plan) {
    const auto devices = write_all(plan.devices);
    const auto symbols = write_all(plan.symbols);
    const auto inputs = write_all(plan.inputs);
    const auto outputs = write_all(plan.outputs);
    const auto buffers = write_all(plan.buffers);
    const auto arena_bytes = flat_.CreateVector(plan.arena_bytes);
    const auto code = write_all(plan.code);
    const auto steps = write_all(plan.steps);
    const auto conditions = write_all(plan.conditions);
    return schema::CreatePlan(flat_, devices, symbols, inputs, outputs, buffers, arena_bytes, code, steps, plan.checked,
                              conditions);
  }

  Offset<schema::PlanEntry> write(const PlanEntry& entry) {
    const auto ranges = flat_.list(entry.ranges, [&](const Ranges::value_type& size) {
      return write(SizeSymbol{size.first, size.second.min, size.second.opt, size.second.max});
    });
    return schema::CreatePlanEntry(flat_, entry.profile, entry.stage, ranges, write(*entry.plan));
  }

  FlatWriter flat_;
  GraphWriter graphs_;
};

template <class Kind>
Kind read_kind(uint8_t stored, Kind last) {
  if (stored > static_cast<uint8_t>(last)) damaged("a plan has a step or buffer of an unknown kind");
  return static_cast<Kind>(stored);
}

class PlanReader {
 public:
  PlanReader(const schema::Tables& tables, const ContainerReader& container)
      : graphs_(tables, container, Part::Plans) {}

  PlanEntry read(const schema::PlanEntry* stored) const;

 private:
  Plan read(const schema::Plan* plan) const;

  template <class Stored>
  auto read_all(const List<Stored>* items) const {
    return read_list(items, [this](const Stored* item) { return this->read(item); });
  }

  Tensor read(const schema::Tensor* code) const { return graphs_.read(code); }

  static DeviceInfo read(const schema::DeviceInfo* info) {
    return {info->backend()->str(), info->architecture()->str(), info->name()->str()};
  }

  static SizeSymbol read(const schema::SizeSymbol* symbol) {
    return {symbol->name()->str(), symbol->min(), symbol->opt(), symbol->max()};
  }

  SizeCondition read(const schema::SizeCondition* condition) const {
    return {graphs_.expression(condition->holds()), condition->refusal()->str()};
  }

  View read(const schema::View* view) const {
    return {view->buffer(), read_dtype(view->dtype()), graphs_.read(view->shape()), graphs_.read(view->strides()),
            graphs_.expression(view->offset())};
  }

  Plan::Port read(const schema::Port* port) const { return {port->name()->str(), read(port->view())}; }

  Buffer read(const schema::Buffer* buffer) const {
    return {read_kind(buffer->kind(), Buffer::Kind::Activation), buffer->device(), buffer->bytes(), buffer->offset(),
            buffer->content() != nullptr ? graphs_.read(buffer->content()) : Tensor()};
  }

  Step read(const schema::Step* step) const {
    return {.kind = read_kind(step->kind(), Step::Kind::Loop),
            .device = step->device(),
            .after = read_numbers(step->after()),
            .inputs = read_all(step->inputs()),
            .outputs = read_all(step->outputs()),
            .code = step->code(),
            .graph = step->graph() != nullptr ? std::make_shared<const Graph>(graphs_.read(step->graph())) : nullptr,
            .parameters = graphs_.read(step->parameters()),
            .regions = read_all(step->regions()),
            .tactic = step->tactic()->str(),
            .candidate = step->candidate()->str(),
            .choice_key = step->choice_key()->str(),
            .kin_key = step->kin_key()->str(),
            .source_key = step->source_key()->str(),
            .source_nodes = read_strings(step->source_nodes()),
            .flops = step->flops(),
            .bytes = step->bytes(),
            .time_us = step->time_us(),
            .account = graphs_.read(step->account())};
  }

  GraphReader graphs_;
};

Plan PlanReader::read(const schema::Plan* plan) const {
  if (plan->devices()->size() == 0) damaged("a plan has no device");
  return {.devices = read_all(plan->devices()),
          .symbols = read_all(plan->symbols()),
          .inputs = read_all(plan->inputs()),
          .outputs = read_all(plan->outputs()),
          .buffers = read_all(plan->buffers()),
          .arena_bytes = read_numbers(plan->arena_bytes()),
          .code = read_all(plan->code()),
          .steps = read_all(plan->steps()),
          .checked = plan->checked(),
          .conditions = read_all(plan->conditions())};
}

PlanEntry PlanReader::read(const schema::PlanEntry* stored) const {
  PlanEntry entry{stored->profile(), stored->stage(), {}, std::make_shared<const Plan>(read(stored->plan()))};
  for (const SizeSymbol& size : read_all(stored->ranges())) entry.ranges[size.name] = {size.min, size.opt, size.max};
  verify(*entry.plan);
  return entry;
}

}  // namespace

uint32_t write_plans(const MachinePlans& plans, ContainerWriter& container) {
  return container.add_blob(PlanWriter(container).finish(plans));
}

MachinePlans read_plans(uint32_t blob, const ContainerReader& container) {
  const auto& stored = verified_root<schema::MachinePlans>(container.blob(blob).bytes);
  const PlanReader reader(*stored.tables(), container);
  return {read_list(stored.entries(), [&](const schema::PlanEntry* entry) { return reader.read(entry); })};
}

}  // namespace eaves::engine_file
