package userdata

import (
	"encoding/base64"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"slices"
	"strings"
	"unicode"
)

const (
	shellScriptType = "text/x-shellscript"
	nodeConfigType  = "application/node.eks.aws"
)

// cloud-init runs scripts in the order of their file names, not of their parts.
// EKS's own parts are unnamed, and so become part-001 and onwards.
const (
	preFile        = "berth-10-pre-userdata"
	kubeletFile    = "berth-20-kubelet"
	bootstrapFile  = "berth-30-bootstrap"
	additionalFile = "berth-40-additional-userdata"
)

// part is one document of a MIME multipart.
type part struct {
	mediaType, filename, body string
}

// encodeParts joins parts under a boundary that none of them holds.
func encodeParts(parts []part) string {
	if len(parts) == 0 {
		return ""
	}
	boundary := "BERTH-BOUNDARY"
	for n := 1; slices.ContainsFunc(parts, func(p part) bool { return strings.Contains(p.body, boundary) }); n++ {
		boundary = fmt.Sprintf("BERTH-%d-BOUNDARY", n)
	}
	var out strings.Builder
	fmt.Fprintf(&out, "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=%q\n", boundary)
	for _, p := range parts {
		fmt.Fprintf(&out, "\n--%s\nContent-Type: %s\n", boundary, p.mediaType)
		if p.filename != "" {
			fmt.Fprintf(&out, "Content-Disposition: attachment; filename=%q\n", p.filename)
		}
		if p.mediaType == shellScriptType && !survivesMIME(p.body) {
			fmt.Fprintf(&out, "Content-Transfer-Encoding: base64\n\n%s", wrappedBase64(p.body))
		} else {
			fmt.Fprintf(&out, "\n%s", p.body)
		}
	}
	fmt.Fprintf(&out, "\n--%s--\n", boundary)
	return out.String()
}

// survivesMIME reports whether a script can travel as it is. cloud-init mangles
// other text than ASCII, and EKS wraps the parts in a boundary of its own,
// which any line that starts with two dashes might be.
func survivesMIME(body string) bool {
	return !strings.Contains(body, "\n--") && !strings.ContainsFunc(body, func(r rune) bool {
		return r > unicode.MaxASCII || unicode.IsControl(r) && r != '\n' && r != '\t'
	})
}

func wrappedBase64(text string) string {
	var out strings.Builder
	for line := range slices.Chunk([]byte(base64.StdEncoding.EncodeToString([]byte(text))), 76) {
		out.Write(line)
		out.WriteByte('\n')
	}
	return out.String()
}

func decodeParts(document string) ([]part, error) {
	message, err := mail.ReadMessage(strings.NewReader(document))
	if err != nil {
		return nil, err
	}
	_, params, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	if err != nil {
		return nil, err
	}
	var parts []part
	for reader := multipart.NewReader(message.Body, params["boundary"]); ; {
		next, err := reader.NextPart()
		if err == io.EOF { // a wrapped EOF is a cut-off document
			return parts, nil
		} else if err != nil {
			return nil, err
		}
		var content io.Reader = next
		if next.Header.Get("Content-Transfer-Encoding") == "base64" {
			content = base64.NewDecoder(base64.StdEncoding, next)
		}
		body, err := io.ReadAll(content)
		if err != nil {
			return nil, err
		}
		parts = append(parts, part{next.Header.Get("Content-Type"), next.FileName(), string(body)})
	}
}
