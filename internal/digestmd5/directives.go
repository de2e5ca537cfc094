package digestmd5

import (
	"errors"
	"strings"
)

const (
	maxToken = 2048 // the RFC's limit for a challenge
	space    = " \t\r\n"
)

// parse reads a list such as `realm="a",charset=utf-8`, and gives the names in lower case.
// Only realm may repeat, and then the first counts. An error continues "the token".
func parse(list string) (map[string]string, error) {
	if len(list) > maxToken {
		return nil, errors.New("is too long")
	}
	directives := make(map[string]string)
	for {
		list = strings.TrimLeft(list, space+",")
		if list == "" {
			return directives, nil
		}
		name, rest, found := strings.Cut(list, "=")
		name = strings.ToLower(strings.TrimRight(name, space))
		if !found || name == "" || strings.ContainsAny(name, space+`,"`) {
			return nil, errors.New("has a directive that is not name=value")
		}
		value, rest, closed := cutValue(strings.TrimLeft(rest, space))
		list = strings.TrimLeft(rest, space)
		if !closed || list != "" && list[0] != ',' {
			return nil, errors.New("has a badly quoted value")
		}
		if _, repeated := directives[name]; !repeated {
			directives[name] = value
		} else if name != "realm" {
			return nil, errors.New("repeats a directive")
		}
	}
}

// cutValue takes a word or a quoted string off the front of s.
func cutValue(s string) (value, rest string, closed bool) {
	if !strings.HasPrefix(s, `"`) {
		end := strings.IndexAny(s+",", space+`,"`)
		return s[:end], s[end:], true
	}
	var text []byte
	for i := 1; i < len(s); i++ {
		if s[i] == '"' {
			return string(text), s[i+1:], true
		}
		if s[i] == '\\' && i+1 < len(s) {
			i++
		}
		text = append(text, s[i])
	}
	return "", "", false
}

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func quote(s string) string { return `"` + escaper.Replace(s) + `"` }
