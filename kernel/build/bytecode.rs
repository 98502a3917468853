//! Removes variable names from Lua 5.4 bytecode, because interning them is a large part of the load time. Lua's own
//! stripping also removes line numbers. The layout is that of ldump.c.

const HEADER_BYTES: usize = 32;
const ZERO_VARINT: u8 = 0x80;

struct Copier<'a> {
    remaining: &'a [u8],
    output: Vec<u8>,
}

impl Copier<'_> {
    fn copy_bytes(&mut self, count: usize) -> &[u8] {
        let (bytes, remaining) = self.remaining.split_at(count);
        self.output.extend_from_slice(bytes);
        self.remaining = remaining;
        bytes
    }

    /// Seven bits per byte, most significant first; the last byte has its top bit set.
    fn copy_varint(&mut self) -> usize {
        let length = self.remaining.iter().position(|byte| byte & 0x80 != 0).unwrap() + 1;
        self.copy_bytes(length).iter().fold(0, |number, byte| number << 7 | usize::from(byte & 0x7f))
    }

    fn copy_string(&mut self) {
        let size = self.copy_varint();
        self.copy_bytes(size.saturating_sub(1));
    }

    fn copy_list(&mut self, copy_item: impl Fn(&mut Self)) {
        (0..self.copy_varint()).for_each(|_| copy_item(self));
    }

    fn copy_fixed_size_list(&mut self, size: usize) {
        let count = self.copy_varint();
        self.copy_bytes(count * size);
    }

    fn copy_constant(&mut self) {
        match self.copy_bytes(1)[0] & 0x0f {
            3 => _ = self.copy_bytes(8),
            4 => self.copy_string(),
            _ => {}
        }
    }

    fn copy_varint_pair(&mut self) {
        self.copy_varint();
        self.copy_varint();
    }

    fn copy_function(&mut self) {
        self.copy_string(); // source
        self.copy_varint_pair(); // first and last line
        self.copy_bytes(3); // parameters, varargs, stack size
        self.copy_fixed_size_list(4); // instructions
        self.copy_list(Self::copy_constant);
        self.copy_fixed_size_list(3); // upvalues
        self.copy_list(Self::copy_function);
        self.copy_fixed_size_list(1); // relative lines
        self.copy_list(Self::copy_varint_pair); // absolute lines

        let retained_length = self.output.len();
        self.copy_list(|local| {
            local.copy_string();
            local.copy_varint_pair();
        });
        self.copy_list(Self::copy_string); // upvalues' names
        self.output.truncate(retained_length);
        self.output.extend([ZERO_VARINT, ZERO_VARINT]);
    }
}

pub fn strip_variable_names(bytecode: &[u8]) -> Vec<u8> {
    let mut copier = Copier { remaining: bytecode, output: Vec::new() };
    copier.copy_bytes(HEADER_BYTES);
    copier.copy_function();
    assert!(copier.remaining.is_empty(), "the bytecode does not have the layout of Lua 5.4");
    copier.output
}
