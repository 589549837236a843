//! The macros that messages are declared with.

/// Declares structs, with their `Default` and their codec. Fields are listed in wire order:
///
/// ```text
/// acks: i16,                                  in every version
/// log_start_offset: Offset [5..] = NONE,      from version 5, with a default of its own
/// name: Option<Str> [0.., null 12..],         null from version 12; before that, `None` is empty
/// current_leader: Leader [10.., tag 0],       tagged: sent only if it is not the default
/// ```
///
/// An `Option` with no `null` range may be null in all its versions. Tags must ascend.
macro_rules! structures {
    ($(
        $(#[$struct_doc:meta])*
        pub struct $name:ident {$(
            $(#[$field_doc:meta])*
            $field:ident: $type:ty
            $([$versions:pat $(, null $null:pat)? $(, tag $tag:literal)?])?
            $(= $default:expr)?,
        )*}
    )*) => {$(
        $(#[$struct_doc])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        impl Default for $name {
            #[inline]
            fn default() -> Self {
                Self { $($field: structures!(@default $type $(, $default)?),)* }
            }
        }

        impl $crate::protocol::codec::Structure for $name {}

        #[cfg(test)]
        impl $crate::protocol::tests::Specimen for $name {
            #[allow(unused_variables)]
            fn specimen(source: &mut $crate::protocol::tests::Specimens) -> Self {
                Self { $($field: source.next(),)* }
            }
        }

        impl $crate::protocol::Message for $name {
            // A struct with no tagged fields uses nothing that they need.
            #[allow(unused_mut, unused_variables)]
            #[inline]
            fn decode(
                reader: &mut $crate::protocol::Reader<'_>,
            ) -> Result<Self, $crate::protocol::DecodeError> {
                let mut this = Self {$(
                    $field: structures!(
                        @read reader, structures!(@default $type $(, $default)?)
                        $(, $versions $(, null $null)? $(, tag $tag)?)?
                    ),
                )*};
                reader.tagged_fields(|tag, reader| {
                    $($($(if tag == $tag && matches!(reader.version(), $versions) {
                        this.$field = reader.read()?;
                    })?)?)*
                    Ok(())
                })?;
                Ok(this)
            }

            #[allow(unused_variables)]
            #[inline]
            fn encode(&self, writer: &mut $crate::protocol::Writer) {
                $(structures!(
                    @write writer, self.$field $(, $versions $(, null $null)? $(, tag $tag)?)?
                );)*
                let version = writer.version();
                $(let $field = |value: &$type| {
                    *value != structures!(@default $type $(, $default)?)
                };)*
                writer.tagged_fields([$($($(
                    (matches!(version, $versions) && $field(&self.$field))
                        .then_some(($tag, &|writer| writer.write(&self.$field))),
                )?)?)*]);
            }
        }
    )*};

    (@default $type:ty) => { <$type>::default() };
    (@default $type:ty, $default:expr) => { $default };

    (@read $reader:ident, $default:expr) => { $reader.read()? };
    (@read $reader:ident, $default:expr, $versions:pat, tag $tag:literal) => { $default };
    (@read $reader:ident, $default:expr, $versions:pat $(, null $null:pat)?) => {
        match $reader.version() {
            $(version @ $versions if !matches!(version, $null) => Some($reader.read()?),)?
            $versions => $reader.read()?,
            _ => $default,
        }
    };

    (@write $writer:ident, $value:expr) => { $writer.write(&$value) };
    (@write $writer:ident, $value:expr, $versions:pat, tag $tag:literal) => {};
    (@write $writer:ident, $value:expr, $versions:pat $(, null $null:pat)?) => {
        match $writer.version() {
            $(version @ $versions if !matches!(version, $null) => $writer.write_or_empty(&$value),)?
            $versions => $writer.write(&$value),
            _ => {}
        }
    };
}

/// Ties a request to its API key and its response.
macro_rules! request {
    ($key:ident: $request:ty => $response:ty) => {
        request!($key: $request => $response, |response| Some(&mut response.throttle_time_ms));
    };
    ($key:ident: $request:ty => $response:ty, without throttle time) => {
        request!($key: $request => $response, |_| None);
    };
    ($key:ident: $request:ty => $response:ty, |$argument:pat_param| $throttle_time:expr) => {
        impl $crate::protocol::Request for $request {
            const KEY: $crate::protocol::ApiKey = $crate::protocol::ApiKey::$key;
            type Response = $response;

            fn throttle_time_ms($argument: &mut $response) -> Option<&mut i32> {
                $throttle_time
            }
        }
    };
}

pub(crate) use {request, structures};
