"""Writes TensorFlow's files without TensorFlow."""

import struct

import numpy as np

CODES = {"float32": 1, "float64": 2, "int32": 3, "uint8": 4, "int16": 5, "int8": 6, "int64": 9, "bool": 10}
CODES |= {"uint16": 17, "float16": 19, "uint32": 22, "uint64": 23}


def varint(number):
    number &= (1 << 64) - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, *values):
    """A protobuf field for each value, whose Python type decides the wire type."""
    encoded = b""
    for value in values:
        if isinstance(value, float):
            encoded += varint(number << 3 | 5) + struct.pack("<f", value)
        elif isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(data)) + data
    return encoded


def entries(number, mapping):
    return field(number, *(field(1, key) + field(2, value) for key, value in mapping.items()))


def fields(message):
    """The (number, value) pairs of a message."""
    position = 0

    def take_varint():
        nonlocal position
        value = shift = 0
        while shift == 0 or message[position - 1] > 127:
            value |= (message[position] & 127) << shift
            position, shift = position + 1, shift + 7
        return value

    while position < len(message):
        tag = take_varint()
        if tag & 7 == 0:
            yield tag >> 3, take_varint()
        else:
            size = {1: 8, 5: 4}.get(tag & 7) or take_varint()
            position += size
            yield tag >> 3, message[position - size : position]


def shape_of(sizes):
    return field(2, *(field(1, size) for size in sizes))


class Raw(bytes):
    """An AttrValue that is encoded already."""


def function(name):
    return Raw(field(10, field(1, name)))


def attribute(value):
    if isinstance(value, Raw):
        return value
    if isinstance(value, np.ndarray):
        return field(8, field(1, CODES[value.dtype.name]) + field(2, shape_of(value.shape)) + field(4, value.tobytes()))
    if isinstance(value, list):
        return field(1, field(3, *value))
    if isinstance(value, np.dtype | type):
        return field(6, CODES[np.dtype(value).name])
    return field({str: 2, int: 3, float: 4, bool: 5}[type(value)], value)


class Graph:
    """`graph.Relu(x)` adds a node and returns its name. An input that is no name becomes a constant."""

    def __init__(self):
        self.nodes = []
        self.functions = []

    def add(self, op, *inputs, name=None, **attributes):
        inputs = [given if isinstance(given, str) else self.constant(given) for given in inputs]
        name = name or f"{op}_{len(self.nodes)}"
        encoded = entries(5, {key: attribute(value) for key, value in attributes.items()})
        self.nodes.append(field(1, name) + field(2, op) + field(3, *inputs) + encoded)
        return name

    def __getattr__(self, op):
        return lambda *inputs, **attributes: self.add(op, *inputs, **attributes)

    def constant(self, value, *after):
        array = np.asarray(value)
        if not isinstance(value, np.ndarray | np.generic):
            array = array.astype({"i": np.int32, "f": np.float32, "b": bool}[array.dtype.kind])
        return self.add("Const", *(f"^{node}" for node in after), value=array)

    def placeholder(self, name, shape, dtype=np.float32):
        return self.add("Placeholder", name=name, dtype=dtype, shape=Raw(field(7, shape_of(shape))))

    def define(self, name, parameters, build):
        """Adds a function. `build` gets its graph and parameters, and returns its results."""
        body = Graph()
        results = {f"result{i}": tensor for i, tensor in enumerate(build(body, *parameters))}
        signature = field(1, name) + field(2, *(field(1, p) for p in parameters))
        signature += field(3, *(field(1, result) for result in results))
        self.functions.append(field(1, signature) + field(3, *body.nodes) + entries(4, results))
        return function(name)

    def __bytes__(self):
        return field(1, *self.nodes) + field(2, field(1, *self.functions))

    def save(self, folder):
        (folder / "graph.pb").write_bytes(bytes(self))
        return folder / "graph.pb"


def checksum(data):
    """CRC-32C, scrambled as LevelDB stores it."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (crc & 1) * 0x82F63B78
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def save_checkpoint(folder, variables):
    data, table = b"", b""

    def add_block(items):
        nonlocal table
        block = b"".join(b"\0" + varint(len(key)) + varint(len(value)) + key + value for key, value in items)
        block += struct.pack("<II", 0, 1)
        handle = varint(len(table)) + varint(len(block))
        table += block + b"\0" + checksum(block + b"\0")
        return handle

    items = [(b"", field(1, 1))]
    for name, array in sorted(variables.items()):
        place = field(4, len(data)) + field(5, array.nbytes) + b"\x35" + checksum(array.tobytes())
        items.append((name.encode(), field(1, CODES[array.dtype.name]) + field(2, shape_of(array.shape)) + place))
        data += array.tobytes()
    handle = add_block(items)
    footer = add_block([]) + add_block([(b"\xff", handle)])
    folder.mkdir(parents=True)
    (folder / "variables.index").write_bytes(table + footer.ljust(40, b"\0") + struct.pack("<Q", 0xDB4775248B80FB57))
    (folder / "variables.data-00000-of-00001").write_bytes(data)


def meta_graph(graph, tags, signatures):
    """`signatures` maps each name to its inputs and outputs: dicts from a key to (float32 tensor, shape)."""

    def ports(number, tensors):
        infos = {
            key: field(1, name) + field(2, 1) + field(3, shape_of(shape)) for key, (name, shape) in tensors.items()
        }
        return entries(number, infos)

    encoded = {name: ports(1, inputs) + ports(2, outputs) for name, (inputs, outputs) in signatures.items()}
    return field(1, field(4, *tags)) + field(2, bytes(graph)) + entries(5, encoded)


def save_model(folder, meta_graphs, variables):
    save_checkpoint(folder / "variables", variables)
    (folder / "saved_model.pb").write_bytes(field(1, 1) + field(2, *meta_graphs))
    return folder


def uff_node(name, operation, *inputs, **attributes):
    def data(value):
        if isinstance(value, np.ndarray):
            return field(9, value.tobytes())
        if isinstance(value, list) and isinstance(value[0], float):
            return field(4, field(1, struct.pack(f"<{len(value)}d", *value)))
        if isinstance(value, list):
            return field(8, field(1, *value))
        if isinstance(value, float):
            return b"\x19" + struct.pack("<d", value)
        return value if isinstance(value, Raw) else field({str: 1, int: 7}[type(value)], value)

    encoded = entries(4, {key: data(value) for key, value in attributes.items()})
    return field(1, name) + field(2, *inputs) + field(3, operation) + encoded


def uff_file(nodes, shared=b""):
    return field(1, 1) + field(2, 1) + field(4, field(2, *nodes)) + shared
