package rulefile

import (
	"bytes"
	"encoding/binary"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// decodeText returns a file as UTF-8 with "\n" line ends. Bytes that are not
// UTF-8 become U+FFFD, which is harmless in a comment and refused in a value.
func decodeText(data []byte) (string, error) {
	var text string
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe, 0, 0}), bytes.HasPrefix(data, []byte{0, 0, 0xfe, 0xff}):
		return "", errorAt(1, "the file is UTF-32: save it as UTF-8")
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), len(data) > 1 && data[0] != 0 && data[1] == 0:
		text = decodeUTF16(data, binary.LittleEndian)
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), len(data) > 1 && data[0] == 0 && data[1] != 0:
		text = decodeUTF16(data, binary.BigEndian)
	default:
		text = strings.ToValidUTF8(string(data), string(utf8.RuneError))
	}
	// A byte order mark starts a line in the middle of files that were joined, and
	// old DOS tools end a file with Ctrl-Z.
	text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
	text = strings.ReplaceAll(strings.TrimLeft(text, "\ufeff"), "\n\ufeff", "\n")
	text = strings.TrimSuffix(text, "\x1a")
	if i := strings.IndexFunc(text, func(c rune) bool { return c < ' ' && c != '\n' && c != '\t' }); i >= 0 {
		return "", errorAt(lineAt(text, i), "found the control character %U: the file is not text, or was not completely written", text[i])
	}
	return text, nil
}

func decodeUTF16(data []byte, order binary.ByteOrder) string {
	units := make([]uint16, len(data)/2, len(data)/2+1)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	if len(data)%2 != 0 {
		units = append(units, 0)
	}
	return string(utf16.Decode(units))
}

func lineAt(text string, offset int) int {
	return 1 + strings.Count(text[:min(offset, len(text))], "\n")
}

const curlyQuotes = "“”„‟‘’‚‛«»"

// suspicion says what is wrong with a name or a value that would be taken
// literally and then silently match nothing, or returns "". Quotes show that
// unusual characters are meant.
func suspicion(text string, quoted bool) string {
	first, _ := utf8.DecodeRuneInString(text)
	last, _ := utf8.DecodeLastRuneInString(text)
	switch {
	case strings.ContainsRune(text, utf8.RuneError):
		return "is not UTF-8: save the file as UTF-8"
	case quoted:
		return ""
	case strings.ContainsRune(curlyQuotes, first) || strings.ContainsRune(curlyQuotes, last):
		return `has curly quotes: use straight ones (")`
	case strings.ContainsFunc(text, invisible):
		return "has a no-break space or an invisible character: type it again, or put it in quotes if that is meant"
	}
	return ""
}

func invisible(c rune) bool {
	return c >= utf8.RuneSelf && (unicode.IsSpace(c) || unicode.Is(unicode.Cf, c))
}
