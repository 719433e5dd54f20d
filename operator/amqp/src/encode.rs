//! Writing AMQP values straight into a buffer.

use crate::{Item, Map, Value};

/// Appends values to a buffer, and counts them for the list or map around them.
pub struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    count: u32,
}

impl<'a> Encoder<'a> {
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, count: 0 }
    }

    #[inline]
    fn put(&mut self, code: u8, payload: &[u8]) -> &mut Self {
        self.out.push(code);
        self.raw(payload)
    }

    /// One value that is already encoded.
    #[inline]
    pub fn raw(&mut self, encoded: &[u8]) -> &mut Self {
        self.out.extend_from_slice(encoded);
        self.count += 1;
        self
    }

    pub fn item(&mut self, item: Item<'_>) -> &mut Self {
        self.raw(item.encoded())
    }

    /// Describes the next value with one of the standard's codes.
    pub fn described(&mut self, code: u8) -> &mut Self {
        self.out.extend_from_slice(&[0x00, 0x53, code]);
        self
    }

    pub fn null(&mut self) -> &mut Self {
        self.put(0x40, &[])
    }

    pub fn nulls(&mut self, count: usize) -> &mut Self {
        (0..count).fold(self, |encoder, _| encoder.null())
    }

    pub fn boolean(&mut self, value: bool) -> &mut Self {
        self.put(if value { 0x41 } else { 0x42 }, &[])
    }

    pub fn uint(&mut self, value: u32) -> &mut Self {
        match u8::try_from(value) {
            Ok(small) => self.put(0x52, &[small]),
            Err(_) => self.put(0x70, &value.to_be_bytes()),
        }
    }

    fn variable(&mut self, short_code: u8, bytes: &[u8]) -> &mut Self {
        match u8::try_from(bytes.len()) {
            Ok(length) => self.out.extend_from_slice(&[short_code, length]),
            Err(_) => {
                self.out.push(short_code | 0x10);
                self.out.extend_from_slice(&(bytes.len() as u32).to_be_bytes());
            }
        }
        self.raw(bytes)
    }

    pub fn binary(&mut self, bytes: &[u8]) -> &mut Self {
        self.variable(0xa0, bytes)
    }

    pub fn string(&mut self, text: &str) -> &mut Self {
        self.variable(0xa1, text.as_bytes())
    }

    pub fn symbol(&mut self, text: &str) -> &mut Self {
        self.variable(0xa3, text.as_bytes())
    }

    fn compound(&mut self, code: u8, write: impl FnOnce(&mut Encoder<'_>)) -> &mut Self {
        self.put(code, &[0; 8]);
        let start = self.out.len();
        let mut parts = Encoder::new(self.out);
        write(&mut parts);
        let count = parts.count;
        let size = (self.out.len() - start + 4) as u32;
        self.out[start - 8..start - 4].copy_from_slice(&size.to_be_bytes());
        self.out[start - 4..start].copy_from_slice(&count.to_be_bytes());
        self
    }

    pub fn empty_list(&mut self) -> &mut Self {
        self.put(0x45, &[])
    }

    pub fn list(&mut self, write: impl FnOnce(&mut Encoder<'_>)) -> &mut Self {
        self.compound(0xd0, write)
    }

    /// `write` gives keys and values in turn.
    pub fn map(&mut self, write: impl FnOnce(&mut Encoder<'_>)) -> &mut Self {
        self.compound(0xd1, write)
    }

    pub fn entries(&mut self, map: &Map) -> &mut Self {
        self.map(|out| {
            for (key, value) in map {
                out.value(key).value(value);
            }
        })
    }

    pub fn map_or_null(&mut self, map: &Map) -> &mut Self {
        if map.is_empty() { self.null() } else { self.entries(map) }
    }

    /// A value in a short form.
    pub fn value(&mut self, value: &Value) -> &mut Self {
        match value {
            Value::Bool(value) => self.boolean(*value),
            Value::Uint(number) => self.uint(*number),
            Value::Ulong(number @ 0..=255) => self.put(0x53, &[*number as u8]),
            Value::Binary(bytes) => self.binary(bytes),
            Value::String(text) => self.string(text),
            Value::Symbol(text) => self.symbol(text),
            _ => {
                self.wide(value);
                self
            }
        }
    }

    /// A value in the one form that fits its whole type, as array elements need. Returns the constructor's length.
    fn wide(&mut self, value: &Value) -> usize {
        let mut sized = |code, bytes: &[u8]| {
            self.put(code, &(bytes.len() as u32).to_be_bytes()).out.extend_from_slice(bytes);
            1
        };
        match value {
            Value::Binary(bytes) => return sized(0xb0, bytes),
            Value::String(text) => return sized(0xb1, text.as_bytes()),
            Value::Symbol(text) => return sized(0xb3, text.as_bytes()),
            Value::Described(descriptor, value) => {
                let start = self.out.len();
                self.out.push(0x00);
                Encoder::new(self.out).value(descriptor);
                return self.out.len() - start + self.wide(value);
            }
            Value::Null => self.null(),
            Value::Bool(value) => self.put(0x56, &[u8::from(*value)]),
            Value::Ubyte(number) => self.put(0x50, &number.to_be_bytes()),
            Value::Ushort(number) => self.put(0x60, &number.to_be_bytes()),
            Value::Uint(number) => self.put(0x70, &number.to_be_bytes()),
            Value::Ulong(number) => self.put(0x80, &number.to_be_bytes()),
            Value::Byte(number) => self.put(0x51, &number.to_be_bytes()),
            Value::Short(number) => self.put(0x61, &number.to_be_bytes()),
            Value::Int(number) => self.put(0x71, &number.to_be_bytes()),
            Value::Long(number) => self.put(0x81, &number.to_be_bytes()),
            Value::Float(number) => self.put(0x72, &number.to_be_bytes()),
            Value::Double(number) => self.put(0x82, &number.to_be_bytes()),
            Value::Decimal32(bytes) => self.put(0x74, bytes),
            Value::Decimal64(bytes) => self.put(0x84, bytes),
            Value::Decimal128(bytes) => self.put(0x94, bytes),
            Value::Char(character) => self.put(0x73, &u32::from(*character).to_be_bytes()),
            Value::Timestamp(millis) => self.put(0x83, &millis.to_be_bytes()),
            Value::Uuid(bytes) => self.put(0x98, bytes),
            Value::List(elements) => self.values(elements),
            Value::Map(map) => self.entries(map),
            Value::Array(elements) => self.array(elements),
        };
        1
    }

    fn values(&mut self, elements: &[Value]) -> &mut Self {
        self.list(|out| {
            for element in elements {
                out.value(element);
            }
        })
    }

    fn array(&mut self, elements: &[Value]) -> &mut Self {
        let mut shared: Option<Vec<u8>> = None;
        let mut payloads = Vec::new();
        for element in elements {
            let start = payloads.len();
            let length = Encoder::new(&mut payloads).wide(element);
            let constructor: Vec<u8> = payloads.drain(start..start + length).collect();
            if *shared.get_or_insert_with(|| constructor.clone()) != constructor {
                return self.values(elements);
            }
        }
        self.compound(0xf0, |out| {
            out.raw(shared.as_deref().unwrap_or(Item::NULL.encoded())).raw(&payloads);
            out.count = elements.len() as u32;
        })
    }
}
