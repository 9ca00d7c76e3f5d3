<testsuites name="jest tests">
  <testsuite name="refunds">
    <testcase classname="shop" name="works"><failure type="AssertionError" message="wrong"/></testcase>
    <testcase classname="shop" name="twice"><failure type="AssertionError" message="wrong"/></testcase>
    <testcase classname="shop" name="twice"/>
  </testsuite>
  <testsuite name="orders">
    <testcase classname="shop" name="works"/>
  </testsuite>
</testsuites>
