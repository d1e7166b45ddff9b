//! The formats of strings. Where validators disagree on a rare form, such as a leap second, it is left out.

const HEX: &str = "[0-9a-fA-F]";
const OCTET: &str = "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])";
const HOUR_AND_MINUTE: &str = "([01][0-9]|2[0-3]):[0-5][0-9]";
const MAIL_ATOM: &str = r"[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+";
/// RFC 3986's unreserved characters and sub-delimiters.
const URI_PLAIN: &str = r"a-zA-Z0-9._~!$&'()*+,;=\-";
const JSON_POINTER: &str = "(/([^/~]|~[01])*)*";

/// Regular expressions that a whole string of the format matches, all at once. `None` if the format is unknown.
pub(super) fn patterns(name: &str) -> Option<Vec<String>> {
    let only = match name {
        // Pydantic's names for strings of any text, and llguidance's.
        "binary" | "password" | "path" | "file-path" | "directory-path" | "unknown" => return Some(Vec::new()),
        "hostname" | "idn-hostname" => return Some(vec![hostname(), ".{1,253}".into()]),
        "email" | "idn-email" => return Some(vec![email(), "[^@]{1,64}@.*".into(), ".{1,254}".into()]),
        "name-email" => {
            let (name, user, domain) = ("[a-zA-Z0-9]+", "[a-zA-Z0-9_+-]{1,30}", "[a-zA-Z0-9]{1,30}");
            format!(r"{name}( {name})* <{user}(\.{user})?@({domain}\.){{1,4}}[a-zA-Z]{{2,30}}>")
        }
        "date" => date(),
        "time" => time(),
        "date-time" => format!("{}[tT]{}", date(), time()),
        "duration" => duration(),
        "ipv4" => ipv4(),
        "ipv6" => ipv6(),
        "ipvanyaddress" => format!("{}|{}", ipv4(), ipv6()),
        "ipv4interface" => ipv4_interface(),
        "ipv6interface" => ipv6_interface(),
        "ipvanyinterface" => format!("{}|{}", ipv4_interface(), ipv6_interface()),
        "ipv4network" => ipv4_network(),
        "ipv6network" => ipv6_network(),
        "ipvanynetwork" => format!("{}|{}", ipv4_network(), ipv6_network()),
        "uuid" => uuid(HEX, HEX),
        "uuid1" | "uuid3" | "uuid4" | "uuid5" | "uuid6" | "uuid7" | "uuid8" => uuid(&name[4..], "[89abAB]"),
        "uri" | "iri" | "multi-host-uri" => uri(),
        "uri-reference" | "iri-reference" => format!("{}|{}", uri(), relative_uri()),
        "json-pointer" => JSON_POINTER.into(),
        "relative-json-pointer" => format!("(0|[1-9][0-9]*)(#|{JSON_POINTER})"),
        "base64" | "byte" => base64("+/"),
        "base64url" => base64("_-"),
        // Readers check the header, so it is always that of {"alg":"HS256","typ":"JWT"}.
        "jwt" => r"eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9\.eyJ[A-Za-z0-9_-]+\.[A-Za-z0-9_-]{43}".into(),
        "color" => format!("#({HEX}{{3,4}}|{HEX}{{6}}|{HEX}{{8}})"),
        "decimal" => r"-?[0-9]+(\.[0-9]+)?".into(),
        "fraction" => r"-?[0-9]+(\.[0-9]+|/[1-9][0-9]*)?".into(),
        "regex" => regex(),
        _ => return None,
    };
    Some(vec![only])
}

/// The calendar's days, from the year 1.
fn date() -> String {
    let year = "([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])";
    let day = "((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
    let multiple_of_four = "(0[48]|[2468][048]|[13579][26])";
    format!("({year}-{day}|([0-9]{{2}}{multiple_of_four}|{multiple_of_four}00)-02-29)")
}

fn time() -> String {
    format!(r"{HOUR_AND_MINUTE}:[0-5][0-9](\.[0-9]+)?([zZ]|[+-]{HOUR_AND_MINUTE})")
}

/// RFC 3339's, in which no unit between two others is skipped.
fn duration() -> String {
    let units = |[large, middle, small]: [char; 3]| {
        let n = "[0-9]+";
        format!("({n}{large}({n}{middle}({n}{small})?)?|{n}{middle}({n}{small})?|{n}{small})")
    };
    let (date, time) = (units(['Y', 'M', 'D']), units(['H', 'M', 'S']));
    format!("P({date}(T{time})?|T{time}|[0-9]+W)")
}

/// No label has hyphens in both its third and fourth places, which would make it Punycode.
fn hostname() -> String {
    let (solid, any) = ("[a-zA-Z0-9]", "[a-zA-Z0-9-]");
    let long = format!("{any}({solid}{any}|-{solid}){any}{{0,58}}");
    let label = format!("{solid}(({any}{{0,2}}|{long}){solid})?");
    format!(r"{label}(\.{label})*")
}

fn email() -> String {
    format!(r"{MAIL_ATOM}(\.{MAIL_ATOM})*@({}|\[{}\])", hostname(), ipv4())
}

fn ipv4() -> String {
    format!(r"({OCTET}\.){{3}}{OCTET}")
}

/// Eight groups, or at most seven around a `::`.
fn ipv6() -> String {
    let group = format!("{HEX}{{1,4}}");
    let up_to = |count: usize| match count {
        0 => String::new(),
        _ => format!("({group}(:{group}){{0,{}}})?", count - 1),
    };
    let mut forms = vec![format!("({group}:){{7}}{group}"), format!("::{}", up_to(7))];
    forms.extend((1..=7).map(|before| format!("({group}:){{{before}}}:{}", up_to(7 - before))));
    format!("({})", forms.join("|"))
}

fn any_of(numbers: std::ops::RangeInclusive<usize>) -> String {
    format!("({})", numbers.map(|number| number.to_string()).collect::<Vec<_>>().join("|"))
}

fn ipv4_interface() -> String {
    format!("{}/{}", ipv4(), any_of(0..=32))
}

fn ipv6_interface() -> String {
    format!("{}/{}", ipv6(), any_of(0..=128))
}

/// A network has no bit set past its prefix. Here the prefix covers each octet that is not 0.
fn ipv4_network() -> String {
    let with_octets = |count: usize| {
        let octets: Vec<_> = (0..4).map(|index| if index < count { OCTET } else { "0" }).collect();
        format!("{}/{}", octets.join(r"\."), any_of(8 * count..=32))
    };
    (0..=4).map(with_octets).collect::<Vec<_>>().join("|")
}

fn ipv6_network() -> String {
    let with_groups = |count: usize| format!("({HEX}{{1,4}}:){{{count}}}:/{}", any_of(16 * count..=128));
    let mut forms: Vec<_> = (1..=7).map(with_groups).collect();
    forms.extend([format!("::/{}", any_of(0..=128)), format!("{}/128", ipv6())]);
    forms.join("|")
}

fn uuid(version: &str, variant: &str) -> String {
    format!("{HEX}{{8}}-{HEX}{{4}}-{version}{HEX}{{3}}-{variant}{HEX}{{3}}-{HEX}{{12}}")
}

fn uri_character(also: &str) -> String {
    format!("([{URI_PLAIN}{also}]|%{HEX}{{2}})")
}

/// What follows a URI's scheme, given the characters that its first segment may have.
fn after_scheme(first_segment: &str) -> String {
    let (segments, tail) = (format!("(/{}*)*", uri_character(":@")), uri_character(":@/?"));
    let host = format!(r"(\[({}|v{HEX}+\.[{URI_PLAIN}:]+)\]|{}*)", ipv6(), uri_character(""));
    let authority = format!("({}*@)?{host}(:[0-9]*)?", uri_character(":"));
    let (absolute, relative) = (uri_character(":@"), uri_character(first_segment));
    format!(r"(//{authority}{segments}|/({absolute}+{segments})?|{relative}+{segments})?(\?{tail}*)?(#{tail}*)?")
}

fn uri() -> String {
    format!("[a-zA-Z][a-zA-Z0-9+.-]*:{}", after_scheme(":@"))
}

fn relative_uri() -> String {
    after_scheme("@")
}

/// With padding, and with no bit set past the last byte.
fn base64(signs: &str) -> String {
    let digit = format!("[A-Za-z0-9{signs}]");
    format!("({digit}{{4}})*({digit}[AQgw]==|{digit}{{2}}[AEIMQUYcgkosw048]=)?")
}

/// The part that every dialect reads alike, with one level of groups.
fn regex() -> String {
    let escape = r"\\[dDwWsS.*+?(){}\[\]|^$\\]";
    let class = r"\[\^?([a-zA-Z0-9_ .,:/@+]|a-z|A-Z|0-9|\\[dws.-])+-?\]";
    let (atom, repeat) = (format!("([a-zA-Z0-9_ .,:;/@#%=!-]|{escape}|{class})"), r"([*+?]|\{[1-9][0-9]?,?\})?");
    let group = format!(r"\(({atom}{repeat}|\|)+\)");
    format!(r"\^?(({atom}|{group}){repeat}|\|)*\$?")
}
