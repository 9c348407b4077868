package sched

import (
	"fmt"
	"testing"
	"time"
)

func TestSpellingsOfRetryAfter(t *testing.T) {
	now := time.Date(2031, time.March, 4, 5, 6, 0, 0, time.UTC)
	for want, values := range map[time.Duration][]string{
		90 * time.Second: {
			"90", "090", "+90", "90.0", "90.", `"90"`, "90s", "90 seconds", "90000ms", "1.5m", "1m30s", "90;why=busy", "90 (busy)",
			"90, 90", "5,90", "soon, 90, -1", "5, Tue, 04 Mar 2031 05:07:30 GMT, Tue, 04 Mar 2031 05:06:30 GMT",
			"Tue, 04 Mar 2031 05:07:30 GMT", "Tuesday, 04-Mar-31 05:07:30 GMT", "Tue Mar  4 05:07:30 2031",
			"Tue, 04 Mar 2031 05:07:30 UTC", "Tue, 04 Mar 2031 05:07:30 +0000", "Tue, 04 Mar 2031 05:07:30 GMT+00:00",
			"Tue, 4 Mar 2031 5:07:30 GMT", "tue, 04 mar 2031 05:07:30 gmt", "04 Mar 31 05:07:30 Z", "Tue, 04-Mar-2031 05:07:30 GMT",
			"Fri, 04 March 2031 05:07:30", "Mon, 03 Mar 2031 21:07:30 PST", "Tue, 04 Mar 2031 01:37:30 -0330",
			"Tue Mar 04 05:07:30 UTC 2031", "Tue Mar 04 2031 06:07:30 GMT+0100 (Central European Standard Time)",
			"2031-03-04T05:07:30Z", "2031-03-04T05:07:30.000Z", "2031-03-04T10:37:30+05:30", "2031-03-04T05:07:30",
			"2031-03-04 05:07:30 UTC", "2031-03-04 06:07:30 +0100 CET", "2031-03-04 07:07:30+02",
			fmt.Sprint(now.Unix() + 90), fmt.Sprint(now.Unix()+90, ".0"), fmt.Sprint(now.UnixMilli() + 90_000),
		},
		time.Minute:            {"Tue, 04 Mar 2031 05:07 GMT"},
		250 * time.Millisecond: {"0.25", ".25", "2031-03-04T05:06:00.25Z"},
		MaxRetryAfter:          {"3601", "86400", "1000000000", "9999999999", "2h", "9999-12-31T23:59:59Z", fmt.Sprint(now.Unix() + 7200)},
		0: {
			"", ",", "-1", "-1.5s", "soon", "NaN", "Inf", "0x10", "1.2.3", "90 apples", "Tue", "Tue, 04 Mar 2031",
			"Tue, 04 Mar 2031 05:05:00 GMT", "Tue, 32 Mar 2031 05:07:30 GMT", "Tue, 04 Mar 2031 05:07:30 XYZ", fmt.Sprint(now.Unix() - 1),
		},
	} {
		for _, value := range values {
			if got := ParseRetryAfter([]byte(value), now); got != want {
				t.Errorf("%q asks for %v, want %v", value, got, want)
			}
		}
	}
}
