"""Rate limits and the throttle on notices."""

from bots.inbound.limits import NoticeThrottle, Rate, RateLimiter


def test_an_allowance_grows_back_and_a_flooder_does_not_drain_the_chats():
    limiter = RateLimiter()
    a, b = ({name: Rate(2, 2), "chat": Rate(3, 3)} for name in "ab")
    assert [limiter.admit(a, 0) for _ in range(9)].count(True) == 2
    assert [limiter.admit(b, 0) for _ in range(2)] == [True, False]
    assert [limiter.admit(a, now) for now in (29, 31, 32)] == [False, True, False]


def test_a_notice_is_repeated_only_after_a_quiet_minute():
    throttle = NoticeThrottle()
    assert [throttle.is_first("a", now) for now in (0, 50, 100, 161)] == [True, False, False, True]
